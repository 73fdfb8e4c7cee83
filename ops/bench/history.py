"""What each further event of a log costs offline, against the last release with no Parquet."""

import os
import resource
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

import polars as pl

from ops.bench.harness import Figures
from paynopay_engine.logfile import read_events

_ROOT = Path(__file__).parents[2]
_EARLIER_COMMIT = "8bc78ba"
_PACKAGES = "contracts", "engine", "training"
_ACCOUNTS, _COPIES = 6_000, 3  # the first is enough for limits to be chosen on a sample
_PERIOD = "--from", "2025-02-01", "--to", "2025-05-31"


class Logs:
    """A synthetic log and a larger one, in both forms, and a bundle that both releases load."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        archive = subprocess.check_output(
            ["git", "archive", _EARLIER_COMMIT, *_PACKAGES], cwd=_ROOT
        )
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder / "earlier", filter="data")
        self._cpu_seconds("simulate", "--accounts", _ACCOUNTS, "--seed", 5, "-o", "small.parquet")
        small = pl.read_parquet(folder / "small.parquet")
        copies = (small.with_columns(pl.col("account_id") + f"-{n}") for n in range(_COPIES))
        pl.concat(copies).write_parquet(folder / "large.parquet", row_group_size=50_000)
        self._further_events = len(small) * (_COPIES - 1)
        for name in ("small", "large"):
            with (folder / f"{name}.jsonl").open("wb") as file:
                lines = read_events(folder / f"{name}.parquet", "Writing JSON Lines")
                file.writelines(line + b"\n" for _, line in lines)
        self._cpu_seconds("simulate", "--accounts", 1_000, "-o", "training.jsonl")
        training = "train", "training.jsonl", "--test-from", _PERIOD[1], "-o", "bundle"
        self._cpu_seconds(*training, earlier=True)
        self._cpu_seconds("backtest", "training.jsonl", *self._options("backtest"))  # it compiles

    def further_event(self, command: str) -> Figures:
        """Give the microseconds of CPU, in one process."""

        def cost(suffix: str, *options: str, earlier: bool = False) -> float:
            small, large = (
                self._cpu_seconds(
                    command, name + suffix, *self._options(command), *options, earlier=earlier
                )
                for name in ("small", "large")
            )
            return (large - small) / self._further_events * 1e6

        return {
            "earlier_us": cost(".jsonl", earlier=True),
            "parquet_us": cost(".parquet", "--processes=1"),
            "json_lines_us": cost(".jsonl", "--processes=1"),
        }

    @staticmethod
    def _options(command: str) -> tuple[str, ...]:
        if command == "rows":
            return "-o", "rows.parquet"
        return *_PERIOD, "--bundle", "bundle", "-o", "backtest"

    def _cpu_seconds(self, *arguments: object, earlier: bool = False) -> float:
        code = self._folder / "earlier" if earlier else _ROOT
        path = os.pathsep.join(str(code / package) for package in _PACKAGES)
        command = [sys.executable, "-c", "from paynopay_engine.cli import main; main()"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(
            [*command, *map(str, arguments)],
            cwd=self._folder,
            env=os.environ | {"PYTHONPATH": path},
            stdout=sys.stderr,
            check=True,
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
