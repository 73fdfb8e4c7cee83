"""What is wrong with a file or a setting, where it is, and what to write instead."""
