"""The engine's commands, one to a module."""
