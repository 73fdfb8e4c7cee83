"""The decision core, and the worker that drives it from Kafka and Redis."""

import os

# onnxruntime reads this when it is first imported, and otherwise reports usage to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
