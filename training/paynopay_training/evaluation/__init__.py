"""What decisions were worth, or would have been: backtests, the study, outcomes and shadows."""
