"""The offline commands, one to a module."""
