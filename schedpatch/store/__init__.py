"""What schedpatch remembers about a node: revisions, the journal, and the lock on both."""
