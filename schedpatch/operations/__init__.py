"""What each command does. Changes go through `change`; the other commands only read."""
