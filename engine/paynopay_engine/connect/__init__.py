"""The connector: reads the bank's own topics, and writes their messages as events."""
