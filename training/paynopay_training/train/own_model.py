"""A modeller's own estimator or ONNX file, as a candidate like any other."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.model.scoring import Graph
from paynopay_training.items.table import Items
from paynopay_training.models.arrays import IntArray, Matrix, Vector
from paynopay_training.models.boosters import Booster, library_of
from paynopay_training.models.export.foreign import adapted_graph, converted_graph
from paynopay_training.models.export.trees import tree_graph
from paynopay_training.models.families import Family
from paynopay_training.train.inputs import Inputs
from paynopay_training.train.selection import Candidate, of_family

OWN = "own"

_TREES = (DecisionTreeClassifier, HistGradientBoostingClassifier, RandomForestClassifier)
_LOUDNESS = "verbose", "verbosity", "silent", "logging_level"
_QUIET: dict[str, dict[str, object]] = {
    "lightgbm": {"verbosity": -1},
    "catboost": {"logging_level": "Silent", "allow_writing_files": False},
}


@dataclass(frozen=True)
class OwnModel:
    model: BaseEstimator | Path
    inputs: Sequence[str] | None = None  # its columns, in order

    def __post_init__(self) -> None:
        model = self.model
        is_known = library_of(model) or (isinstance(model, BaseEstimator) and is_classifier(model))
        if not (isinstance(model, Path) or (is_known and hasattr(model, "predict_proba"))):
            raise PaynopayError(
                "the model must be a classifier with predict_proba, such as LogisticRegression(),"
                " LGBMClassifier(), XGBClassifier() or CatBoostClassifier()"
            )
        if library := library_of(getattr(model, "_final_estimator", None)):
            raise PaynopayError(
                f"give the {library} model by itself, not in a Pipeline: its trees take unknown"
                " and unscaled inputs as they are"
            )

    @property
    def is_fitted(self) -> bool:
        if library_of(self.model) == "catboost":
            return bool(cast(Any, self.model).is_fitted())
        try:
            return isinstance(self.model, Path) or check_is_fitted(self.model) is None
        except NotFittedError:
            return False

    def narrowed(self, inputs: Inputs) -> Inputs:
        fitted_on = _fitted_names(self.model)
        names = list(self.inputs or fitted_on)
        if fitted_on and names != fitted_on:
            raise PaynopayError(
                f"the estimator was fitted on {', '.join(fitted_on)}: leave out `inputs`"
            )
        return inputs.only(names) if names else inputs

    def candidate(self, inputs: Inputs) -> Candidate:
        model, width = self.model, len(inputs.features)
        if isinstance(model, Path):
            given = _GivenGraph(model, width)
            return Candidate(
                OWN,
                OWN,
                "The modeller's own graph",
                lambda *_: given,
                _GivenGraph.graph,
                False,
                False,
            )
        if (getattr(model, "n_features_in_", None) or width) != width:
            raise PaynopayError(
                f"the estimator takes {model.n_features_in_} columns, and there are {width} inputs:"
                " name its own, in order, with `inputs`"
            )

        def export(estimator: Any, groups: IntArray | None = None) -> bytes:
            if isinstance(estimator, Booster):
                return estimator.graph(groups)
            if type(estimator) in _TREES:
                return tree_graph(estimator, groups)
            return converted_graph(estimator, width)

        description = f"The modeller's own {type(model).__name__}"
        usual = of_family(Family(OWN, description, lambda _: _unfitted(model), export), inputs)

        def fit(rows: Items, fold: int | None = None) -> Any:
            try:
                estimator = model if self.is_fitted else usual.fit(rows, fold)
                with warnings.catch_warnings(action="ignore"):
                    estimator.predict_proba(np.full((1, width), np.nan, np.float32))
            except ValueError as error:
                raise PaynopayError(
                    f"the estimator failed: {str(error).splitlines()[0]} It is given an array, with"
                    " columns by position and NaN for unknown, which a SimpleImputer can fill"
                ) from None
            if list(estimator.classes_) != [0, 1]:
                raise PaynopayError("the estimator's classes must be false and true, for `cured`")
            return Booster(estimator) if library_of(estimator) else estimator

        return replace(usual, fit=fit, learns=not self.is_fitted)


def _fitted_names(model: object) -> list[str]:
    """Give the columns of the table that it was fitted on. Boosters number those of an array."""
    names = getattr(model, "feature_names_in_", getattr(model, "feature_names_", None))
    named = [] if names is None else list(map(str, names))
    return [] if all(re.fullmatch(r"(Column_)?\d+", name) for name in named) else named


def _unfitted(model: Any) -> Any:
    """Copy it. A booster writes nothing to the terminal or the folder, unless it was told to."""
    copy, given = clone(model), model.get_params()
    quiet = _QUIET.get(library_of(model) or "", {})
    if quiet and given.keys().isdisjoint(_LOUDNESS):
        copy.set_params(**{name: value for name, value in quiet.items() if name not in given})
    return copy


class _GivenGraph:
    """A file has no estimator to be checked against, so the gate holds it to its single rows."""

    def __init__(self, path: Path, width: int) -> None:
        try:
            model = onnx.load_from_string(path.read_bytes())
            self._graph = adapted_graph(model, width)
        except (DecodeError, PaynopayError) as error:
            raise PaynopayError(f"{path} cannot be used: {error}") from None
        try:
            self._score = Graph(adapted_graph(model, width, clipped=False), row_by_row=True).run
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise PaynopayError(f"onnxruntime cannot run {path}: {error}") from None

    def predict_proba(self, rows: Matrix) -> Vector:
        scores = self._score(rows)
        return np.column_stack([1 - scores, scores])

    def graph(self, _groups: IntArray | None = None) -> bytes:
        return self._graph
