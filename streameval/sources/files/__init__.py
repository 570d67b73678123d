"""Reading files of records."""
