"""A bank's files to an event log. `history` runs the steps; each reader gives `entry` rows."""
