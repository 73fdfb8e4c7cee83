"""A seeded synthetic bank. No real person or firm is in it."""
