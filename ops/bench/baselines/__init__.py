"""What paynopay is measured against. Each is a program that prints `serving from` when ready."""
