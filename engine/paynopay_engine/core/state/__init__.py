"""What the core remembers: an account's stored layout, its migrations, and a partition's state."""
