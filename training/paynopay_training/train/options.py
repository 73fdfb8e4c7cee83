"""What a training run was asked to do."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from hashlib import file_digest
from pathlib import Path

from paynopay_contracts.manifest import HORIZON
from paynopay_training.models.families import FAMILIES, Family, family_named
from paynopay_training.train.own_model import OwnModel

MAX_ROWS = 300_000


@dataclass(frozen=True)
class Options:
    log: Path
    test_from: date
    family: str | OwnModel | None = None
    policy: Path | None = None
    horizon: int = HORIZON
    decisions: Path | None = None
    use: Sequence[str] = ()
    by: Sequence[str] = ()
    raise_line: bool = True
    max_rows: int = MAX_ROWS

    @property
    def own_model(self) -> OwnModel | None:
        return self.family if isinstance(self.family, OwnModel) else None

    @property
    def families(self) -> list[Family]:
        if self.family is None:
            return list(FAMILIES.values())
        return [family_named(self.family)] if isinstance(self.family, str) else []

    @property
    def was_fitted_elsewhere(self) -> bool:
        return self.own_model is not None and self.own_model.is_fitted

    @property
    def log_sha256(self) -> str | None:
        if not self.log.is_file():
            return None
        with self.log.open("rb") as file:
            return file_digest(file, "sha256").hexdigest()

    @property
    def command(self) -> str | None:
        """Give the command that asks for the same. None takes a modeller's own model."""
        if self.own_model:
            return None
        given = [
            ("--test-from", self.test_from),
            ("--model", self.family),
            ("--policy", self.policy and self.policy.name),
            ("--horizon", self.horizon),
            ("--decisions", self.decisions and self.decisions.name),
            ("--max-rows", self.max_rows != MAX_ROWS and self.max_rows),
            *(("--use", name) for name in self.use),
            *(("--by", name) for name in self.by),
        ]
        words = [str(word) for option in given if option[1] for word in option]
        words += [] if self.raise_line else ["--no-raise-line"]
        return shlex.join(["paynopay", "train", self.log.name, *words, "-o", "bundle"])
