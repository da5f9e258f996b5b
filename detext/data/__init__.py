"""Documents and queries as rows of tables, and lists as numbers of those rows."""
