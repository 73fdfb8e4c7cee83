"""The worker, which takes events from the log through the core, and commits what comes of them."""
