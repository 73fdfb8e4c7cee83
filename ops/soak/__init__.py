"""Real workers under load and faults, compared with a run that had none."""
