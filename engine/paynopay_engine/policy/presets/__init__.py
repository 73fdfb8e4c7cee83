"""The policies that `paynopay policy init` copies."""

from importlib.resources import files
from typing import Literal

Preset = Literal["starter", "portugal", "uk", "us", "benefit-matrix"]


def preset_text(name: Preset) -> str:
    return (files(__name__) / f"{name}.toml").read_text("utf-8")
