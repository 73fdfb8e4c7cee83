"""The one decision path. It does no I/O and reads no clock.

This module is the core's only door: nothing outside imports the modules behind it.
docs/internals/architecture.md follows an event through them.

To decide events:
    `read_record` or `read_records` parses a message into a `LogRecord`, which holds an event,
    a `DryRun` or a `Rejection`. An `Engine` takes them with a `Bundle`, changes its
    `PartitionState`, and gives a `BatchResult`. A `Question` is an event that changes nothing.
    `Engine.replay` catches up with each `Output` that was `Published`, and
    `process_answered` keeps to what was
    only `Answered`. `compile_kernels` comes first where the first event must not wait.
    `as_halted` puts an engine under the halts that were published. A `deadline_clock` ends what
    is `overdue`. A start or an erasure is rejected if it `is_dated_ahead` of the broker's clock.
    A `Lineup` holds the live bundles, of which there are two if there is a `trial_of` the release.

To look at state:
    `Account` opens a stored account, with each `OpenItem`, and `has_balance` glances at one.
    A `Mirror` keeps a copy of accounts from the topics.
    `Balance` orders two balances as the core does. `account_limits` says what
    accounts could be paid, by the search in `what_is_paid`.

To study past requests:
    `observe` gives each `Request` of a log as the engine saw it, and `trial_request` one that
    never came. `observe_in_bulk` takes a `Bulk` of columns, and gives what was `Observed`.
    A `RequestBatch` has the requests' features, and `score_historical` their probabilities.
    `decide_historical` gives a bundle's `Choices`, a `CHOICE` for each, and `decide_again`
    sets one beside published decisions. `expected_values`, `loss_rate`, `interest_minor` and
    `added_overdraft_minor` are the formulas by which the engine values them.

To follow accounts in compiled code of one's own:
    `kernel` and `routine` compile it. `record_posting`, with a `PostingKind`, and `add_return`
    keep the history that features read. `supersedes` orders two balances, of which one with no
    counter has `NO_SEQ`.
"""

from paynopay_engine.core._kernels.balances import Balance, supersedes
from paynopay_engine.core._kernels.compiler import kernel, routine
from paynopay_engine.core._kernels.history import add_return, record_posting
from paynopay_engine.core._kernels.pricing import (
    added_overdraft_minor,
    expected_values,
    interest_minor,
    loss_rate,
)
from paynopay_engine.core.apply import LARGEST_BATCH
from paynopay_engine.core.binding import Answered, as_halted, process_answered
from paynopay_engine.core.bulk import Bulk, Observed, observe_in_bulk
from paynopay_engine.core.bundle import Bundle, BundleUnusableError, FindBundle
from paynopay_engine.core.engine import Engine
from paynopay_engine.core.historical import (
    CHOICE,
    Choices,
    decide_again,
    decide_historical,
    score_historical,
    trial_request,
)
from paynopay_engine.core.limits import account_limits, what_is_paid
from paynopay_engine.core.lineup import Lineup, trial_of
from paynopay_engine.core.mirror import Mirror
from paynopay_engine.core.observing import observe
from paynopay_engine.core.operating import is_dated_ahead
from paynopay_engine.core.questions import Question
from paynopay_engine.core.records import DryRun, LogRecord, Rejection, read_record, read_records
from paynopay_engine.core.replay import Output, Published
from paynopay_engine.core.requests import Request, RequestBatch
from paynopay_engine.core.result import BatchResult
from paynopay_engine.core.state.account import Account, OpenItem, has_balance
from paynopay_engine.core.state.layout import NO_SEQ, STATE_FORMAT, PostingKind
from paynopay_engine.core.state.partition import (
    Deadlines,
    Exposure,
    PartitionState,
    deadline_clock,
    overdue,
)
from paynopay_engine.core.warm_up import compile_kernels

__all__ = [
    "CHOICE",
    "LARGEST_BATCH",
    "NO_SEQ",
    "STATE_FORMAT",
    "Account",
    "Answered",
    "Balance",
    "BatchResult",
    "Bulk",
    "Bundle",
    "BundleUnusableError",
    "Choices",
    "Deadlines",
    "DryRun",
    "Engine",
    "Exposure",
    "FindBundle",
    "Lineup",
    "LogRecord",
    "Mirror",
    "Observed",
    "OpenItem",
    "Output",
    "PartitionState",
    "PostingKind",
    "Published",
    "Question",
    "Rejection",
    "Request",
    "RequestBatch",
    "account_limits",
    "add_return",
    "added_overdraft_minor",
    "as_halted",
    "compile_kernels",
    "deadline_clock",
    "decide_again",
    "decide_historical",
    "expected_values",
    "has_balance",
    "interest_minor",
    "is_dated_ahead",
    "kernel",
    "loss_rate",
    "observe",
    "observe_in_bulk",
    "overdue",
    "process_answered",
    "read_record",
    "read_records",
    "record_posting",
    "routine",
    "score_historical",
    "supersedes",
    "trial_of",
    "trial_request",
    "what_is_paid",
]
