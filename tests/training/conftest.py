import subprocess
import sys
from pathlib import Path

import pytest


class Dask:
    """A real scheduler and two workers, each a process of its own, on loopback."""

    def __init__(self, folder):
        self._folder, self.processes = folder, []
        self._start("scheduler", "--port=0", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
        for _ in range(2):
            self._start(
                "worker",
                "--nthreads=1",
                "--no-nanny",
                "--no-dashboard",
                "--dashboard-address=127.0.0.1:0",
            )

    def _start(self, role, *options):
        command = [Path(sys.executable).with_name("dask"), role, "--host=127.0.0.1", *options]
        with (self._folder / f"{role}-{len(self.processes)}.log").open("w") as log:
            command.append(f"--scheduler-file={self._folder / 'scheduler.json'}")
            self.processes.append(subprocess.Popen(command, stderr=log, cwd=self._folder))


@pytest.fixture
def dask(tmp_path_factory):
    from distributed import Client

    cluster = Dask(folder := tmp_path_factory.mktemp("dask"))
    try:
        with Client(
            scheduler_file=folder / "scheduler.json", set_as_default=False, timeout=120
        ) as client:
            client.wait_for_workers(2, timeout=120)
            cluster.client, cluster.address = client, client.scheduler.address
            yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
