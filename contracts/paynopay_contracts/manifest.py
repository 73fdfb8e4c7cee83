"""A bundle's manifest: what its model takes, how to calibrate it, and where it came from."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

HORIZON = 22  # business days in which to be back in credit, unless a model is trained for another

MODEL_FILE = "model.onnx"
POLICY_FILE = "policy.toml"
MANIFEST_FILE = "manifest.json"
METRICS_FILE = "metrics.json"

# The graph maps float32 [rows, features], NaN for unknown, to float32 [rows, 1] before calibration.
MODEL_INPUT = "features"
MODEL_OUTPUT = "score"
# It may also give float32 [rows, drivers]: how far each feature, or group, moved the score.
DRIVERS_OUTPUT = "drivers"


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _added(description: str) -> Any:
    """Declare a field that manifests of earlier formats are written without."""
    return Field(None, description=description, exclude_if=lambda value: value is None)


class Feature(_Part):
    """One column of the model's input."""

    source: Literal["engine", "item_type", "attribute"] = "engine"
    key: str = Field("", description="The engine feature's or the attribute's name.")
    equals: str | None = Field(None, description="For text: the column is 1 on a match, else 0.")
    if_unknown: float | None = _added("What the model gets in place of NaN.")

    @property
    def name(self) -> str:
        """As decisions and reports show it: `days_to_income`, `attributes.segment=firm`."""
        stem = {"engine": self.key, "item_type": "item_type", "attribute": f"attributes.{self.key}"}
        return stem[self.source] + ("" if self.equals is None else f"={self.equals}")


class Calibration(_Part):
    """probability = sigmoid(slope × logit(score) + intercept)."""

    slope: float = 1.0
    intercept: float = 0.0
    score_margin: float = Field(1e-3, gt=0, lt=0.5, description="Keeps the score from 0 and 1.")
    margin: float = Field(1e-4, ge=1e-6, lt=0.5, description="Keeps the result from 0 and 1.")


class ReferenceRow(_Part):
    """An input and the graph's score for it at export. Loading the bundle must reproduce it."""

    values: list[float | None]
    score: float


class TrainingData(_Part):
    sha256: str = Field(description="Of the training rows and their labels.")
    rows: int
    first_day: date
    last_day: date = Field(description="The last day whose events the model or its labels saw.")
    synthetic: bool
    floor_minor: int = Field(description="Taken off every balance at import.")


class Distribution(_Part):
    """What live values are compared with. A value on an edge falls in the bin below it."""

    edges: list[float]
    shares: list[float] = Field(description="Of each bin, and last of all of the unknown values.")


class MeasuredEconomics(_Part):
    """What the time before the test gave, for a policy that leaves these to be measured."""

    loss_given_default: float = Field(ge=0, le=1)
    total_loss_days: PositiveInt | None = _added("It goes with that `loss_given_default`.")
    expected_days: float = Field(ge=0, le=3650)


class Manifest(_Part):
    format_version: Literal[1, 2, 3] = 3
    family: str
    currency: str
    time_zone: str = Field(description="The zone whose days the features were counted in.")
    horizon_business_days: int = Field(
        HORIZON, description="The time in which an item counts as cured."
    )
    features: list[Feature] = Field(min_length=1)
    calibration: Calibration
    training: TrainingData
    libraries: dict[str, str]
    reference_rows: list[ReferenceRow] = Field(min_length=1)
    distributions: dict[str, Distribution] = Field(
        {}, description="Of `probability` and of the main features, by name."
    )
    economics: MeasuredEconomics | None = _added("As `train` measured them.")
    drivers: list[str] | None = _added("The code of each column of the graph's `drivers`.")
    typical: list[float | None] | None = _added(
        "The median of each feature in training. With it, `drivers` has a column for each feature."
    )
    row_by_row: bool | None = _added("The graph's scores depend on the size of a batch.")
