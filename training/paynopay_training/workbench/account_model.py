"""A folder from `paynopay fit`, loaded to score tables and say why."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.diagnostics.limits import MAX_JSON_BYTES, read_bytes
from paynopay_engine.diagnostics.mistakes import parse_json
from paynopay_engine.model.calibration import logit
from paynopay_engine.model.scoring import SCORE_TOLERANCE
from paynopay_engine.terminal import progress
from paynopay_training.models.arrays import Vector
from paynopay_training.workbench.candidates import SNAPSHOT_TIME, usual_id
from paynopay_training.workbench.manifest import MANIFEST_FILE, MODEL_FILE, AccountManifest
from paynopay_training.workbench.raw_graph import RawGraph, feed_of, typical_feed
from paynopay_training.workbench.target import require_columns

_MARGIN = 1e-7
_LEAST_LOG_ODDS = 0.01  # a smaller push is no reason


class Keys(NamedTuple):
    """The columns that say whose a row is, and of when."""

    id: str | None
    time: str | None


class AccountModel:
    def __init__(self, folder: Path) -> None:
        self.manifest = manifest = _read_manifest(folder)
        graph = (folder / MODEL_FILE).read_bytes()
        if hashlib.sha256(graph).hexdigest() != manifest.model_sha256:
            raise PaynopayError(
                f"{folder / MODEL_FILE} is not the model that its manifest describes: copy the"
                " whole folder again, or fit again"
            )
        self._graph, self._typical = RawGraph(graph), typical_feed(manifest.inputs)
        error = abs(self._graph.score(self._typical)[0] - manifest.typical_score)
        if not error <= SCORE_TOLERANCE:
            raise PaynopayError(
                f"the model's reference row is off by {error:.2g}: use the onnxruntime that"
                f" {folder / MANIFEST_FILE} names, or fit again"
            )

    @property
    def text_columns(self) -> list[str]:
        return [one.column for one in self.manifest.inputs if one.kind == "text"]

    def keys_of(self, table: pl.DataFrame, id_: str | None, time: str | None) -> Keys:
        require_columns(table, [id_], "which --id names")
        require_columns(table, [time], "which --time names")
        ids = (id_, self.manifest.id_column, usual_id(table.columns))
        times = (time, self.manifest.time_column, SNAPSHOT_TIME)
        return Keys(
            *(next((n for n in names if n in table.columns), None) for names in (ids, times))
        )

    def score(self, table: pl.DataFrame) -> Vector:
        inputs = self.manifest.inputs
        require_columns(table, [one.column for one in inputs], "which the model needs")
        return self._graph.score(feed_of(table, inputs))

    def reasons(self, table: pl.DataFrame, scores: Vector, most: int) -> list[list[str]]:
        """For each row, the columns whose typical value would lower its score most."""
        if not most:
            return [[] for _ in scores]
        inputs = self.manifest.inputs
        feed, pushes = feed_of(table, inputs), np.zeros((len(table), len(inputs)), np.float32)
        with progress("Finding reasons", len(inputs)) as report:
            for place, one in enumerate(inputs):
                typical = self._typical[one.name]
                rows = np.flatnonzero(feed[one.name] != typical)
                changed = {name: values[rows] for name, values in feed.items()}
                without = self._graph.score(changed | {one.name: typical.repeat(len(rows))})
                pushes[rows, place] = logit(scores[rows], _MARGIN) - logit(without, _MARGIN)
                report(place + 1)
        order = np.argsort(-pushes, axis=1, kind="stable")[:, :most]
        return [
            [inputs[place].column for place in places if own[place] >= _LEAST_LOG_ODDS]
            for own, places in zip(pushes, order, strict=True)
        ]


def _read_manifest(folder: Path) -> AccountManifest:
    path = folder / MANIFEST_FILE
    if not path.is_file():
        raise PaynopayError(f"{folder} has no {MANIFEST_FILE}: name a folder from `paynopay fit`")
    return parse_json(
        AccountManifest, read_bytes(path, MAX_JSON_BYTES), path, "The file is damaged: fit again"
    )
