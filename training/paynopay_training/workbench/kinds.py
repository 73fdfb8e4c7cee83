"""The six kinds of step, and what each is given and gives back."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl
from pydantic import BaseModel, ConfigDict

from paynopay_training.models.arrays import Flags, Matrix
from paynopay_training.workbench.encoder import Encoder
from paynopay_training.workbench.findings import Finding
from paynopay_training.workbench.samples import Parts, Roles, Sample

if TYPE_CHECKING:
    from paynopay_training.workbench.fitting import Run


class Step(BaseModel):
    """Its fields are its settings in a recipe."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Labels:
    outcomes: pl.Series  # Boolean, one to a row of the table; null where it is not known
    meaning: str  # of a positive row, as a clause: "y is yes"
    horizon_days: int | None = None  # how far past a row's time it looks
    withheld: Sequence[str] = ()  # columns that must not be features
    findings: Sequence[Finding] = ()


class Label(Step):
    @abstractmethod
    def label(self, table: pl.DataFrame, roles: Roles) -> Labels:
        """`target.read_target` is what a recipe without this step gets; `target.days_of` dates."""


class Split(Step):
    @abstractmethod
    def split(self, sample: Sample, horizon_days: int) -> Parts: ...


@dataclass(frozen=True)
class Selected:
    columns: list[str]
    findings: Sequence[Finding] = ()


class Selection(Step):
    @abstractmethod
    def select(self, training: Sample, validation: Sample) -> Selected:
        """The samples hold only the features that earlier selections kept."""


class Encoding(Step):
    @abstractmethod
    def learn(self, training: Sample) -> Encoder: ...


@dataclass(frozen=True)
class Encoded:
    matrix: Matrix
    sample: Sample
    encoder: Encoder

    @property
    def outcomes(self) -> Flags:
        return self.sample.outcomes


@dataclass(frozen=True)
class Fitted:
    """Unless the encoder is `bounded`, both forms must agree on NaN and on values up to 1e30."""

    predictor: Any  # `predict_proba(matrix)[:, 1]` is the chance of a positive outcome
    graph: bytes  # the same, from `models.export.graph.GraphBuilder`
    description: str  # such as "A network with 40 tanh units"
    findings: Sequence[Finding] = ()


class Model(Step):
    @abstractmethod
    def fit(self, training: Encoded, validation: Encoded) -> Fitted: ...


class Section(Step):
    explains: ClassVar[type] = Model  # the recipe's model must be one of these

    @abstractmethod
    def report(self, run: "Run") -> Sequence[Finding]:
        """Runs once the model is final, so it may look at the test rows."""
