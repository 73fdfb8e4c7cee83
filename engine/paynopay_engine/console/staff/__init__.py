"""Who may use the console. Unlike the index, this cannot be rebuilt from the topics."""
