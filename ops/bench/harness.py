"""The measurements that need servers. Costs are CPU microseconds for each request."""

import random
import re
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from ops.bench.http_client import Client
from ops.bench.latency import WARM_UP_SECONDS, over_http, over_kafka
from ops.bench.peer_environment import peer_python
from ops.bench.retries import STALL_SECONDS, asking_again, through_a_stall
from ops.bench.streams_peer import FOR_THROUGHPUT, streams_command
from ops.bench.trial import Keyed, Running, Trial
from ops.bench.workload import Workload
from ops.stack import Kafka, Redis
from paynopay_engine.servers.log import Topic
from paynopay_engine.worker.checkpoints import MOST_TO_REPLAY
from paynopay_engine.worker.loop import Tuning

ACCOUNTS = 50_000
RATE, HTTP_RATE = 1_000, 300  # requests a second
_RETRIES = 300
PAYNOPAY = Path(sys.executable).with_name("paynopay")
Figures = dict[str, float]


def _baseline(python: Path | str, module: str, *arguments: object) -> list[object]:
    return [python, "-m", f"ops.bench.baselines.{module}", *arguments]


@dataclass(frozen=True)
class Harness:
    kafka: Kafka
    store: Redis
    folder: Path
    workload: Workload

    def paynopay(
        self,
        bundle: Path,
        requests: int,
        postings_each: int = 0,
        accounts: int = ACCOUNTS,
        cached: int = Tuning.cache_accounts,
    ) -> Figures:
        with self.trial() as trial:
            trial.store_checkpoints(self.workload.accounts(accounts))
            stored_bytes = trial.redis_bytes()
            with trial.running([*self._serve(bundle), "--cache-accounts", cached]) as worker:
                # As with the peer's own store, its memory is filled before the measurement.
                trial.backlog(self.workload.nudges(min(accounts, cached)))()
                drain = self._backlog(trial, requests, postings_each, accounts)
                time.sleep(2)  # for the checkpoints of those
                warm_up = worker.stage_seconds()
                before, started = worker.cpu_seconds, time.perf_counter()
                drain()
                seconds = time.perf_counter() - started
                time.sleep(3)  # the last checkpoints count too
                spent, stages = worker.cpu_seconds - before, worker.stage_seconds()
                stages = {stage: total - warm_up[stage] for stage, total in stages.items()}
                memory_mb = worker.memory_mb
            self._check_decided(trial, requests)
            return {
                "us": spent / requests * 1e6,
                "per_second": requests / seconds,
                "memory_mb": memory_mb,
                "redis_bytes": stored_bytes / accounts,
                "redis_bytes_after": trial.redis_bytes() / accounts,
                "metrics_share": stages["metrics"] / sum(stages.values()),
                **{f"{stage}_us": total / requests * 1e6 for stage, total in stages.items()},
            }

    def quix(self, bundle: Path, requests: int, postings_each: int = 0) -> Figures:
        command = _baseline(peer_python(self.folder / "peer"), "quix", bundle, self.folder)
        with self.trial() as trial, trial.running(command) as peer:
            trial.backlog(self.workload.single_accounts(ACCOUNTS))()  # these fill its store
            drain, before = self._backlog(trial, requests, postings_each), peer.cpu_seconds
            drain()
            spent = peer.cpu_seconds - before
            self._check_decided(trial, requests)
            return {"us": spent / requests * 1e6}

    def streams(self, bundle: Path, requests: int, postings_each: int) -> Figures:
        path = self.folder / "decisions.jsonl"
        path.write_bytes(b"\n".join(self.workload.decided(bundle).messages))
        command = streams_command("StatefulStreams", self.folder, path, options=FOR_THROUGHPUT)
        with self.trial() as trial, trial.running(command) as peer:
            trial.backlog(self.workload.accounts(ACCOUNTS))()  # these fill its store
            self._backlog(trial, requests, postings_each)()  # Java compiles its hot paths
            drain, before = self._backlog(trial, requests, postings_each), peer.cpu_seconds
            drain()
            spent = peer.cpu_seconds - before
            if (written := trial.decided_by().total()) != 2 * requests:
                raise RuntimeError(f"{2 * requests} requests gave {written} decisions")
            return {"us": spent / requests * 1e6}

    def bare_loop(self, events: int) -> Figures:
        with self.trial() as trial:
            return self._cost(trial, _baseline(sys.executable, "bare_loop"), events)

    def latency(self, bundle: Path, replies: Topic, seconds: int) -> Figures:
        with self.trial() as trial, self._warm_worker(trial, bundle) as worker:
            before = worker.cpu_seconds
            figures = over_kafka(trial, self._requests(seconds, RATE), RATE, replies)
            return figures | {
                "cpu_share": (worker.cpu_seconds - before) / (WARM_UP_SECONDS + seconds)
            }

    def http_latency(self, bundle: Path, seconds: int) -> Figures:
        with (
            self.trial() as trial,
            self._warm_worker(trial, bundle),
            self._api(trial) as api,
        ):
            return over_http(api[1], self._requests(seconds, HTTP_RATE), HTTP_RATE)

    def retries(self, bundle: Path, decisions: int) -> Figures:
        """Decide a backlog, and then ask again about items of every age in it."""
        events = partial(self.workload.events, 2 * decisions, ACCOUNTS, postings_each=1)
        sample = [event for _, event in islice(events(), 0, None, 2 * (decisions // _RETRIES))]
        random.Random(0).shuffle(sample)
        with self.trial() as trial, self._warm_worker(trial, bundle):
            trial.backlog(events())()
            time.sleep(5)  # for its checkpoints
            with self._api(trial) as api:
                return asking_again(*api, sample)

    def stall(self, bundle: Path) -> Figures:
        requests = [event for _, event in self.workload.events(STALL_SECONDS * HTTP_RATE, ACCOUNTS)]
        with (
            self.trial() as trial,
            self._warm_worker(trial, bundle) as worker,
            self._api(trial) as api,
        ):
            return through_a_stall(worker, *api, requests, HTTP_RATE)

    def copying_latency(self, seconds: int, rate: int = RATE) -> Figures:
        return self._latency_of(_baseline(sys.executable, "copying_loop"), "answers", seconds, rate)

    def bare_latency(self, seconds: int) -> Figures:
        return self._latency_of(_baseline(sys.executable, "bare_loop"), "decisions", seconds)

    def streams_latency(self, seconds: int) -> Figures:
        return self._latency_of(
            streams_command("CopyingStreams", self.folder), "decisions", seconds
        )

    def takeover(self, bundle: Path) -> Figures:
        """Kill one of two workers just short of its checkpoints, and time the other's recovery."""
        with self.trial() as trial, ExitStack() as first, ExitStack() as second:
            trial.store_checkpoints(self.workload.accounts(ACCOUNTS))
            survivor = first.enter_context(trial.running(self._serve(bundle)))
            second.enter_context(trial.running(self._serve(bundle)))
            time.sleep(3)  # for the rebalance
            before = survivor.cpu_seconds
            time.sleep(5)
            idle_share = (survivor.cpu_seconds - before) / 5
            # A request and nine postings count as 14 events to replay.
            self._backlog(trial, round(0.9 * 2 * MOST_TO_REPLAY / 14), 9)()
            second.close()
            killed = time.perf_counter()
            trial.backlog(self.workload.nudges(200))()
            return {"idle_cpu_share": idle_share, "seconds": time.perf_counter() - killed}

    def trial(self) -> Trial:
        return Trial(self.kafka, self.store, self.folder)

    def _serve(self, bundle: Path) -> list[object]:
        return [PAYNOPAY, "serve", "--bundle", bundle, "--metrics-port", 0]

    @contextmanager
    def _warm_worker(self, trial: Trial, bundle: Path) -> Iterator[Running]:
        trial.store_checkpoints(self.workload.accounts(ACCOUNTS))
        with trial.running(self._serve(bundle)) as worker:
            trial.backlog(self.workload.nudges(ACCOUNTS))()
            time.sleep(2)  # for the checkpoints that follow
            yield worker

    @contextmanager
    def _api(self, trial: Trial) -> Iterator[tuple[Running, Client]]:
        (tokens := self.folder / "tokens").write_text(token := secrets.token_hex())
        command = [PAYNOPAY, "api", "--port", 0, "--tokens-file", tokens]
        with trial.running(command, "is at http") as server:
            (url,) = re.findall(r"is at (http://\S+)", server.output.read_text())
            yield server, Client(url, token)

    def _requests(self, seconds: int, rate: int) -> Keyed:
        return self.workload.events((WARM_UP_SECONDS + seconds) * rate, ACCOUNTS)

    def _latency_of(
        self, command: list[object], replies: Topic, seconds: int, rate: int = RATE
    ) -> Figures:
        with self.trial() as trial, trial.running(command):
            return over_kafka(trial, self._requests(seconds, rate), rate, replies)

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
