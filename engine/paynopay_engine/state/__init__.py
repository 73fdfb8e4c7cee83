"""Looking after the stored state: the work behind `paynopay state`."""
