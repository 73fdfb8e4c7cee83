"""The measurements that need servers. Costs are CPU microseconds for each request."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ops.bench.latency import RATE, WARM_UP_SECONDS, latencies_ms
from ops.bench.trial import Trial
from ops.bench.workload import Workload
from ops.stack import Kafka, Redis
from paynopay_engine.stream.worker import Tuning

ACCOUNTS = 50_000
Figures = dict[str, float]


def _baseline(python: Path | str, module: str, *arguments: object) -> list[object]:
    return [python, "-m", f"ops.bench.baselines.{module}", *arguments]


@dataclass(frozen=True)
class Harness:
    kafka: Kafka
    store: Redis
    folder: Path
    workload: Workload
    peer_python: Path

    def paynopay(
        self, bundle: Path, requests: int, postings_each: int = 0, accounts: int = ACCOUNTS
    ) -> Figures:
        with self._trial() as trial:
            trial.store_checkpoints(self.workload.accounts(accounts))
            stored_bytes = trial.redis_bytes()
            with trial.running(self._serve(bundle)) as worker:
                # As with the peer's own store, its memory is filled before the measurement.
                trial.backlog(self.workload.nudges(min(accounts, Tuning.cache_accounts)))()
                drain = self._backlog(trial, requests, postings_each, accounts)
                time.sleep(1)
                warm_up = worker.stage_seconds()
                before, started = worker.cpu_seconds, time.perf_counter()
                drain()
                seconds = time.perf_counter() - started
                time.sleep(2)  # the last checkpoints count too
                spent, stages = worker.cpu_seconds - before, worker.stage_seconds()
                stages = {stage: total - warm_up[stage] for stage, total in stages.items()}
                memory_bytes = worker.process.memory_info().rss
            self._check_decided(trial, requests)
            return {
                "us": spent / requests * 1e6,
                "per_second": requests / seconds,
                "memory_mb": memory_bytes / 1e6,
                "redis_bytes": stored_bytes / accounts,
                "redis_bytes_after": trial.redis_bytes() / accounts,
                "metrics_share": stages["metrics"] / sum(stages.values()),
                **{f"{stage}_us": total / requests * 1e6 for stage, total in stages.items()},
            }

    def peer(self, bundle: Path, state_in: str, requests: int, postings_each: int = 0) -> Figures:
        command = _baseline(self.peer_python, "quix", bundle, state_in, self.folder)
        with self._trial() as trial, trial.running(command) as peer:
            if state_in == "redis":
                trial.store_keys(self.workload.single_accounts(ACCOUNTS))
            # Its first messages fill its own store, or else wait out its start.
            accounts = self.workload.single_accounts(ACCOUNTS)
            trial.backlog(self.workload.nudges(200) if state_in == "redis" else accounts)()
            drain, before = self._backlog(trial, requests, postings_each), peer.cpu_seconds
            drain()
            spent = peer.cpu_seconds - before
            self._check_decided(trial, requests)
            return {"us": spent / requests * 1e6}

    def one_at_a_time(self, bundle: Path, requests: int) -> Figures:
        with self._trial() as trial:
            trial.store_keys(self.workload.single_accounts(ACCOUNTS))
            figures = self._cost(
                trial, _baseline(sys.executable, "one_at_a_time", bundle), requests
            )
            self._check_decided(trial, requests)
            return figures

    def bare_loop(self, events: int) -> Figures:
        with self._trial() as trial:
            return self._cost(trial, _baseline(sys.executable, "bare_loop"), events)

    def latency(self, bundle: Path | None, seconds: int) -> Figures:
        """Measure the latency of paynopay, or with no bundle, of the bare loop."""
        with self._trial() as trial:
            trial.store_checkpoints(self.workload.accounts(ACCOUNTS if bundle else 0))
            command = self._serve(bundle) if bundle else _baseline(sys.executable, "bare_loop")
            with trial.running(command):
                trial.backlog(self.workload.nudges(ACCOUNTS if bundle else 200))()
                time.sleep(2)  # for the checkpoints that follow
                events = self.workload.events((WARM_UP_SECONDS + seconds) * RATE, ACCOUNTS)
                return dict(zip(("p50_ms", "p99_ms"), latencies_ms(trial, events), strict=True))

    def two_workers(self, bundle: Path, requests: int) -> Figures:
        """Measure two workers' throughput, their idle cost, and how long one takes to take over."""
        with self._trial() as trial, ExitStack() as first, ExitStack() as second:
            trial.store_checkpoints(self.workload.accounts(ACCOUNTS))
            drain = self._backlog(trial, requests)
            survivor = first.enter_context(trial.running(self._serve(bundle)))
            second.enter_context(trial.running(self._serve(bundle)))
            started = time.perf_counter()
            drain()
            per_second = requests / (time.perf_counter() - started)
            time.sleep(2)
            before = survivor.cpu_seconds
            time.sleep(5)
            idle_share = (survivor.cpu_seconds - before) / 5
            drain = trial.backlog(self.workload.nudges(200))
            second.close()
            killed = time.perf_counter()
            drain()
            takeover = time.perf_counter() - killed
            return {"per_second": per_second, "idle_cpu_share": idle_share, "takeover_s": takeover}

    def _trial(self) -> Trial:
        return Trial(self.kafka, self.store, self.folder)

    def _serve(self, bundle: Path) -> list[object]:
        program = Path(sys.executable).with_name("paynopay")
        return [program, "serve", "--bundle", bundle, "--metrics-port", 0]

    def _backlog(
        self, trial: Trial, requests: int, postings_each: int = 0, accounts: int = ACCOUNTS
    ) -> Callable[[], None]:
        return trial.backlog(
            self.workload.events(requests * (1 + postings_each), accounts, postings_each)
        )

    def _cost(self, trial: Trial, command: list[object], events: int) -> Figures:
        drain = self._backlog(trial, events)
        with trial.running(command) as program:
            before = program.cpu_seconds
            drain()
            return {"us": (program.cpu_seconds - before) / events * 1e6}

    def _check_decided(self, trial: Trial, requests: int) -> None:
        by = trial.decided_by()
        if by.total() - by["deadline"] != requests or by["model"] < 0.95 * requests:
            raise RuntimeError(f"{requests} requests were meant for the model, and gave {dict(by)}")
