"""What a report opens with."""

from dataclasses import dataclass
from typing import Literal

Tone = Literal["good", "bad", "neutral"]


@dataclass(frozen=True)
class Opening:
    """What to do, and one or two sentences of why. They hold at most four figures in all."""

    tone: Tone
    advice: str
    grounds: list[str]

    def __str__(self) -> str:
        return " ".join([self.advice, *self.grounds])
