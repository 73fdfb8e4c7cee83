"""Binary classifiers on a table of numbers: fit, export, check, calibrate and measure."""
