"""A move to a new name and more partitions, made with the commands that an operator runs."""

import subprocess
import time

from ops.soak.harness import AnyHarness, Harness, SoakFailed
from ops.soak.process import PAYNOPAY
from ops.soak.witnesses import Witnesses
from paynopay_engine.core import overdue
from paynopay_engine.servers.kafka.publisher import KafkaPublisher
from paynopay_engine.servers.publishing import publish_lines


def move(old: AnyHarness, partitions: int) -> AnyHarness:
    """Drain and stop the deployment, and return the one that it became, with no workers yet."""
    witnesses, name = Witnesses(), f"{old.connection.name}-moved"
    old.operator.resume()
    publish_lines(witnesses.before(), KafkaPublisher(old.log))
    old.stop_load()
    # Else a worker could send a clock as it leaves, which the export would find waiting.
    old.until("the overdue reviews and fees to end", lambda: _is_at_rest(old))
    old.finish()
    old.until("the group to be empty", lambda: not old.log.has_workers())
    file = old.folder / "state.export"
    _state(old, "export", f"--name={old.connection.name}", "-o", str(file))
    _state(old, "import", str(file), f"--name={name}", f"--partitions={partitions}")
    new = Harness(old.folder, old.kafka, old.redis, old.bundle, partitions, name)
    publish_lines(witnesses.after(), KafkaPublisher(new.log))
    return new


def _is_at_rest(harness: AnyHarness) -> bool:
    for number, end in enumerate(harness.ends()):
        checkpoint = harness.store.checkpoint(number)
        if not checkpoint or checkpoint.offsets["events"] < end:
            return False
        if any(
            any(overdue(one, time.time()))
            for one in (checkpoint.deadlines, checkpoint.fee_deadlines)
        ):
            return False
    return True


def _state(harness: AnyHarness, *arguments: str) -> None:
    command = [str(PAYNOPAY), "state", *arguments, *harness.server_options]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode != 0:
        raise SoakFailed(f"`paynopay state {arguments[0]}` failed: {done.stderr.strip()}")
