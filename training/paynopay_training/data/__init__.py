"""Reading a bank's files: tables as people save them, and their import as events."""
