"""`paynopay demo`, on a synthetic bank."""
