"""A bank's policy, checked and compiled: its rules, calendar and the terms in force for an item."""
