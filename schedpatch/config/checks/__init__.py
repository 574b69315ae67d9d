"""Rules beyond field names and types. Each takes a document that already fits its schema."""
