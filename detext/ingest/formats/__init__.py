"""File formats. Each recognises its files by their first bytes, and reads them as unchecked rows."""
