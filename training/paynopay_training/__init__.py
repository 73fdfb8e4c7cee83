"""Offline work: import, simulation, training and reports."""

import paynopay_engine  # noqa: F401  (turns onnxruntime's telemetry off before anything loads it)
