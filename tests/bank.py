"""A few words for writing a bank's events in tests, and for running the core on them."""

import json
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from paynopay_contracts.manifest import Calibration, Feature, Manifest, ReferenceRow, TrainingData
from paynopay_engine.batching import in_batches
from paynopay_engine.bundle.files import bundle_of, write_bundle
from paynopay_engine.bundle.policy_file import parse_policy
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import BatchResult, Bundle, Engine, PartitionState, read_record
from paynopay_engine.model.scoring import Graph

START = datetime(2025, 3, 3, 9, tzinfo=UTC)  # a Monday
NOW = datetime(2026, 9, 1, tzinfo=UTC).timestamp()
POLICY = 'currency = "EUR"\nfallback = "pay"\n'
TWO_CURRENCIES = (
    POLICY + '[[scope]]\nid = "usd"\ncurrency = "USD"\neconomics.wrong_return_cost_minor = 1\n'
)
CHEQUES_WAIT = (
    POLICY
    + """
[[fee]]
id = "paid"
on = "pay"
amount_minor = 10

[[rule]]
id = "cheques"
when = 'item_type == "cheque"'
action = "review"
default = "return"
"""
)
PAYNOPAY = Path(sys.executable).with_name("paynopay")
SCENARIOS = sorted(Path(__file__).with_name("scenarios").iterdir())


def event(kind, day=0, account="A", **fields):
    """`day` counts from START, or is a time as text."""
    time = day if isinstance(day, str) else (START + timedelta(days=day)).isoformat()
    return {"type": kind, "account_id": account, "time": time, **fields}


def request(item, amount, available, day=0, **fields):
    usual = {"currency": "EUR", "item_type": "direct_debit"}
    own = {"item_id": item, "amount_minor": amount, "available_minor": available}
    return event("debit_request", day, **usual | own | fields)


def posting(name, amount, available, day=0, **fields):
    own = {"posting_id": name, "amount_minor": amount, "available_minor": available}
    return event("posting", day, **{"currency": "EUR"} | own | fields)


def closed(item, day=0, outcome="returned", **fields):
    return event("item_closed", day, item_id=item, outcome=outcome, **fields)


def update(day=0, account="A", **attributes):
    return event("account", day, account, attributes=attributes)


def line(item):
    return item if isinstance(item, bytes) else json.dumps(item).encode()


def write_events(path, events):
    path.write_bytes(b"".join(line(item) + b"\n" for item in events))
    return path


def rules_only(policy=POLICY):
    return Bundle("0" * 16, parse_policy(policy, "policy.toml"), None)


def policy_bundle(policy=POLICY):
    """As `rules_only`, but with its file and the id that follows from it."""
    return bundle_of({"policy.toml": policy.encode()}, b"", Path("policy.toml"))


def logistic_model(weights, intercept=0.0, currency="EUR"):
    """A manifest and a real graph for sigmoid(intercept + weights · features); unknown is 0."""
    features = [key if isinstance(key, Feature) else Feature(key=key) for key in weights]
    constants = {"w": [[w] for w in weights.values()], "b": [intercept], "zero": [0.0]}
    nodes = [
        helper.make_node("Cast", ["features"], ["wide"], to=TensorProto.DOUBLE),
        helper.make_node("IsNaN", ["wide"], ["unknown"]),
        helper.make_node("Where", ["unknown", "zero", "wide"], ["x"]),
        helper.make_node("Gemm", ["x", "w", "b"], ["odds"]),
        helper.make_node("Sigmoid", ["odds"], ["chance"]),
        helper.make_node("Cast", ["chance"], ["score"], to=TensorProto.FLOAT),
    ]
    graph = helper.make_graph(
        nodes,
        "logistic",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, len(features)])],
        [helper.make_tensor_value_info("score", TensorProto.FLOAT, [None, 1])],
        [numpy_helper.from_array(np.array(v, np.float64), k) for k, v in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
    ones = [1.0] * len(features)
    manifest = Manifest(
        family="logistic",
        currency=currency,
        time_zone="UTC",
        features=features,
        calibration=Calibration(),
        training=TrainingData(
            sha256="0" * 64,
            rows=0,
            first_day="2020-01-01",
            last_day="2020-12-31",
            synthetic=True,
            floor_minor=0,
        ),
        libraries={},
        reference_rows=[
            ReferenceRow(values=ones, score=Graph(model).run(np.array([ones], np.float32))[0])
        ],
    )
    return manifest, model


def with_model(folder, policy, weights, intercept=0.0):
    folder.mkdir(exist_ok=True)
    return write_bundle(folder, policy, logistic_model(weights, intercept))


def told_the_chance(folder, policy):
    """A bundle whose model reads the chance of cure from the request: see `chance`."""
    odds = Feature(source="attribute", key="odds")
    return with_model(folder, "min_history_days = 0\n" + policy, {odds: 1.0})


def chance(probability, **attributes):
    return {"odds": float(np.log(probability / (1 - probability))), **attributes}


def records_of(events):
    return [read_record(offset, NOW, line(one)) for offset, one in enumerate(events)]


def run(events, bundle=POLICY, batch_size=1_000, state=None, registry=None, offsets=None):
    bundle = rules_only(bundle) if isinstance(bundle, str) else bundle
    engine = Engine(state or PartitionState(), bundle, registry or BundleRegistry(None, bundle))
    whole = BatchResult()
    placed = zip(offsets, events, strict=True) if offsets else enumerate(events)
    records = (read_record(offset, NOW, line(item)) for offset, item in placed)
    for batch in in_batches(records, batch_size):
        whole.add(engine.process(batch))
    assert "internal_error" not in causes(whole), whole.rejects
    return whole


def stored_and_loaded(state):
    loaded = PartitionState(
        exposure=state.exposure, deadlines=state.deadlines, fee_deadlines=state.fee_deadlines
    )
    loaded.load(state.stored(state.accounts).items())
    return loaded


def published_in(outcome):
    """Its outputs by their events' offsets, as a recovery reads them."""
    published = {}
    for one in (*outcome.decisions, *outcome.charges, *outcome.rejects):
        published.setdefault(one.source_offset, []).append(one)
    return published


def check_scenario(case, decisions, charges):
    expected = json.loads((case / "expected.json").read_text())
    for kind, found in {"decisions": decisions, "charges": charges}.items():
        for wanted, one in zip(expected.get(kind, ()), found, strict=True):
            assert wanted.items() <= one.items()
    return expected


def verdicts(outcome):
    return [(decision.action, decision.decided_by) for decision in outcome.decisions]


def balances(outcome):
    return [decision.balance_used_minor for decision in outcome.decisions]


def causes(outcome):
    return [reject.cause for reject in outcome.rejects]


def by_account(decisions):
    """What two runs must agree on: all but the source position and the order across accounts."""
    accounts = {}
    for decision in decisions:
        fields = (
            decision if isinstance(decision, dict) else json.loads(msgspec.json.encode(decision))
        )
        kept = {key: value for key, value in fields.items() if not key.startswith("source_")}
        accounts.setdefault(fields["account_id"], []).append(kept)
    return accounts


def paynopay(*arguments, check=True, **options):
    done = subprocess.run(
        [PAYNOPAY, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert not check or done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done


def untidy_events(seed, count, accounts=5, days=120):
    """Synthetic events with all that a real feed brings: repeats, lateness, gaps and rubbish."""
    rng = random.Random(seed)
    events, open_items, balances = [], [], {}
    for number in range(count):
        account = f"A{rng.randrange(accounts)}"
        balance = balances.setdefault(account, 100_00)
        day = days * number / count - rng.choice([0] * 16 + [0.5, 3, 30, 40])
        roll, amount = rng.random(), rng.randrange(1, 200_00)
        fields = {"account": account, "balance_seq": rng.choice([None, number, number])}
        if roll < 0.35:
            kind = rng.choice(["cheque", "direct_debit", "transfer"])
            own = {"item_type": kind, "force_pay": rng.random() < 0.03}
            own["presentment"] = rng.choice([1] * 9 + [2])
            events.append(request(f"i{number}", amount, balance, day, **fields | own))
            open_items.append(events[-1])
        elif roll < 0.67 and open_items:
            item = open_items.pop(rng.randrange(len(open_items)))
            owner = item["account_id"]
            names = {"account": owner, "presentment": item["presentment"]}
            if rng.random() < 0.3:
                events.append(closed(item["item_id"], day, **names))
            else:
                balances[owner] -= item["amount_minor"]
                paid = (-item["amount_minor"], balances[owner], day)
                events.append(posting(f"p{number}", *paid, item_id=item["item_id"], **names))
        elif roll < 0.85:
            change = amount + max(0, -balance) if rng.random() < 0.7 else -amount
            balances[account] += change
            early = rng.choice([None] * 5 + [f"i{number + 1}"])
            events.append(
                posting(f"p{number}", change, balances[account], day, item_id=early, **fields)
            )
        elif roll < 0.89:
            events.append(update(day, account, risk=rng.choice([None, 1, 5, 9])))
        elif roll < 0.96 and events:
            events.append(rng.choice(events[-30:]))
        else:
            rubbish = [
                b"{not json",
                request(f"i{number}", amount, balance, day, account=account, currency="USD"),
                posting(f"p{number}", 1, 1, "2099-01-01T00:00:00Z", account=account),
                open_items[-1] | {"amount_minor": 200_01} if open_items else b"[]",
            ]
            events.append(rng.choice(rubbish))
    return events
