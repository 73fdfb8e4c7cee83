"""Changing the live bundle: see what would change, switch, and switch back."""
