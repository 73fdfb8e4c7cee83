"""Runs a step on many pieces of work: in this process, with others beside it, or on Dask.

A step is a function of its piece, and leaves any files in a folder of its own. So a piece can run
anywhere, and again if its worker dies.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from io import StringIO
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.terminal import progress

Piece = TypeVar("Piece")
Result = TypeVar("Result")

# With less than this to read, a process costs more to start than it saves.
_EVENTS_A_PROCESS = 200_000


@dataclass(frozen=True)
class Machines:
    """Where the work runs. That never shows in a result."""

    processes: int | None = 1  # None is one a core, as far as the log's size is worth
    cluster: str | None = None  # a Dask scheduler's address

    def __post_init__(self) -> None:
        if self.cluster and self.processes not in (None, 1):
            raise PaynopayError("give --processes or --cluster, not both")


HERE = Machines()


@dataclass(frozen=True)
class Crew:
    scratch: Path
    size: int = 1
    others: Executor | None = None
    takes_part: bool = True  # whether this process does

    def new_folder(self) -> Path:
        (folder := self.scratch / uuid4().hex).mkdir()
        return folder

    def __reduce__(self) -> tuple[object, ...]:
        return Crew, (self.scratch,)

    def map(
        self, task: str, step: Callable[[Piece], Result], pieces: Sequence[Piece]
    ) -> list[Result]:
        """Give the results in order, showing progress. With others, all of it is pickled."""
        results: dict[int, Result] = {}
        running = []
        if self.others:
            # A step may hold bundles, which each process should load once and not for each piece.
            (saved := self.new_folder() / "step").write_bytes(pickle.dumps(step))
            shared = pieces[: len(pieces) - self.takes_part]
            running = [self.others.submit(_run, saved, piece) for piece in shared]
        with progress(task, len(pieces)) as report:

            def show() -> None:
                report(len(results) + sum(one.done() and not one.cancelled() for one in running))

            for number in reversed(range(len(pieces))) if self.takes_part else ():
                if number >= len(running) or running[number].cancel():
                    results[number] = _without_collections(step, pieces[number])
                    show()
            waiting = {one for one in running if not one.cancelled()}
            while waiting:
                done, waiting = wait(waiting, 1, FIRST_EXCEPTION)
                for one in done:
                    one.result()
                show()
        return [results[n] if n in results else running[n].result() for n in range(len(pieces))]


@lru_cache(maxsize=1)
def _loaded(saved: Path) -> Any:
    return pickle.loads(saved.read_bytes())


def _run(saved: Path, piece: object) -> Any:
    return _without_collections(_loaded(saved), piece)


def _without_collections(step: Callable[[Piece], Result], piece: Piece) -> Result:
    """A piece makes many objects with no cycles, which the collector would keep searching."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        return step(piece)
    finally:
        if was_on:
            gc.enable()


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def crew_of(machines: Machines, events: int, scratch: Path) -> Iterator[Crew]:
    count = machines.processes or min(usable_cores(), 1 + events // _EVENTS_A_PROCESS)
    if machines.cluster:
        from paynopay_training.items.cluster import cluster_at

        with cluster_at(machines.cluster, scratch) as (executor, workers):
            yield Crew(scratch, workers, executor, takes_part=False)
    elif count > 1:
        with _pool_of(count - 1) as pool:
            yield Crew(scratch, count, pool)
    else:
        yield Crew(scratch)


@contextmanager
def _pool_of(count: int) -> Iterator[Executor]:
    strangers = set(multiprocessing.active_children())
    # Neither onnxruntime nor librdkafka survives a fork.
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _settle_in) as pool:
        try:
            yield pool
        except BrokenProcessPool:
            raise PaynopayError(
                "one of the processes was killed, perhaps for lack of memory: try fewer --processes"
            ) from None
        except BaseException:
            for process in set(multiprocessing.active_children()) - strangers:
                process.kill()
            raise


def _settle_in() -> None:
    """Leave progress and Ctrl-C to the first process, and never outlive it."""
    sys.stderr = StringIO()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
