"""Checks rows against the schema, and turns them into records."""
