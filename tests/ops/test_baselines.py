import json

import numpy as np
import pytest

from ops.bench.baselines.single import Single
from ops.bench.workload import POLICY, Workload
from paynopay_contracts.events import parse_event
from paynopay_engine.core import PartitionState
from paynopay_engine.features.catalogue import FEATURE_NAMES
from tests.bank import run, with_model

pytestmark = pytest.mark.slow


def comparable(message):
    fields = json.loads(message) | {"source_offset": 0}
    features = fields.pop("features") or {}
    return fields | {name: value and np.float32(value) for name, value in features.items()}


# The second is as `train` sets it, since the benchmark's policy leaves the loss open.
@pytest.mark.parametrize("loss", ["", "[economics]\ntotal_loss_days = 20\n"])
def test_the_benchmark_s_baselines_make_the_same_decisions_as_the_engine(tmp_path, loss):
    weights = dict.fromkeys(FEATURE_NAMES, 0.0) | {"shortfall_to_income": -3.0}
    bundle = with_model(tmp_path, POLICY.read_text() + loss, weights, 3.5)
    workload, single, state = Workload.make(histories=40), Single(tmp_path), PartitionState()
    state.load(workload.accounts(40))
    states, theirs = dict(workload.single_accounts(40)), []
    events = list(workload.events(3_000, 40, postings_each=1))
    events += events[:50]
    for account_id, event in events:
        states[account_id], decision = single.take(parse_event(event), states[account_id])
        theirs += [decision] if decision else []

    ours = run([event for _, event in events], bundle, state=state)
    assert list(map(comparable, theirs)) == list(map(comparable, ours.messages))
    assert {(kind.action, kind.decided_by) for kind in ours.labels} >= {
        *((action, "model") for action in ("pay", "return", "review")),
        ("pay", "small-cheque"),
    }
