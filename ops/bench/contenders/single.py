"""One event's decision, for the contenders that take events one at a time.

To be fair to them it is paynopay's own compiled features, rules, fees and account encoding, with
the batch machinery taken out: what is left is what a careful author would write.
"""

import math
import time
from pathlib import Path

import numpy as np
import orjson
from msgspec import Raw, msgpack

from paynopay_contracts.decisions import encode_output
from paynopay_contracts.events import DebitRequest, Posting
from paynopay_engine.bundle import load_bundle
from paynopay_engine.core.account import Account
from paynopay_engine.core.book import Book
from paynopay_engine.core.decider import decide
from paynopay_engine.core.engine import compile_kernels
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.features import COLUMN, compute_features
from paynopay_engine.core.intake import Intake
from paynopay_engine.core.steps import Case
from paynopay_engine.scoring import Graph

# As in the worker's store, whose module needs a newer Kafka client than the peer has.
encode_account = msgpack.Encoder().encode
parse_account = msgpack.Decoder(Account).decode


class Single(Evidence):
    def __init__(self, folder: Path) -> None:
        self._bundle, self._book = load_bundle(folder), Book()
        assert self._bundle.model
        tariff, self._manifest = self._bundle.tariff, self._bundle.model.manifest
        self._intake = Intake(self._book, tariff.calendar, tariff.currencies)
        self._graph, self._names = Graph(self._bundle.model.onnx), self._bundle.model.columns.names
        self._bank = [feature for feature in self._manifest.features if feature.source != "engine"]
        self.features = np.empty((1, len(self._names)), np.float32)
        self.horizon = self._manifest.horizon_business_days
        compile_kernels()

    def take(self, event: DebitRequest | Posting, stored: bytes) -> tuple[bytes, bytes | None]:
        """The account's new state, and the decision if there is one."""
        account = parse_account(stored)
        self._book.accounts = {event.account_id: account}
        if self._intake.screen(event, time.time()):
            return stored, None
        case = self._intake.apply(event, 0)
        if not isinstance(case, Case):
            return encode_account(account), None
        self._score_one(case)
        decision = decide(self._bundle, case, self, 0, account.reserved_minor, account.charges)
        self._book.keep(account, case.item, decision, case.attributes)
        return encode_account(account), encode_output(decision)

    def features_json(self, row: int) -> Raw:
        return Raw(orjson.dumps(dict(zip(self._names, self.features[0].tolist(), strict=True))))

    def _score_one(self, case: Case) -> None:
        bank = []
        for feature in self._bank:
            by_type = feature.source == "item_type"
            value = case.request.item_type if by_type else case.attributes.get(feature.key)
            bank.append(
                math.nan if value is None else value == feature.equals if feature.equals else value
            )
        self.features[0, : len(COLUMN)] = compute_features([case])
        self.features[0, len(COLUMN) :] = bank
        fit = self._manifest.calibration
        score = min(
            max(self._graph.run(self.features).item(), fit.score_margin), 1 - fit.score_margin
        )
        chance = 1 / (1 + math.exp(-fit.slope * math.log(score / (1 - score)) - fit.intercept))
        self.chances = [round(min(max(chance, fit.margin), 1 - fit.margin), 6)]
