"""What a model learns from: rows, their labels, and their split in time."""
