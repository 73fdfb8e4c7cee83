"""The decision core, and the worker that drives it from Kafka and Redis."""

import os
import re
from importlib.metadata import version

VERSION = version("paynopay")

# onnxruntime reads this when it is first imported, and otherwise reports usage to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def is_earlier_version(other: str) -> bool:
    ours, theirs = ([*map(int, re.findall(r"\d+", one))] for one in (VERSION, other))
    return theirs < ours
