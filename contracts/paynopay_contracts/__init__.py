"""What paynopay reads and writes: events, decisions, policies and bundles. No I/O."""
