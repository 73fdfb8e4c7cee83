"""For a bank that runs on files: a clearing file in, returns out, and a nightly file of limits."""
