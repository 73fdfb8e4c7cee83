"""Compares the two arms of a trial on what really happened to their accounts."""
