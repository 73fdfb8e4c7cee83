"""A Dask cluster as an executor, once it is known to be fit for the work."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_engine import VERSION
from paynopay_engine.extras import require

_CONNECT_SECONDS = 10


@contextmanager
def cluster_at(address: str, scratch: Path) -> Iterator[tuple[Executor, int]]:
    """Give its executor and its number of workers. The scheduler reruns what a lost worker had."""
    require("--cluster", "cluster", "distributed")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PaynopayError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        threads = client.nthreads()
        if not threads:
            raise PaynopayError(f"the Dask scheduler at {address} has no workers")
        # Bundles keep caches that are for one thread, and Python would run only one at a time.
        if max(threads.values()) > 1:
            raise PaynopayError("start each Dask worker with --nthreads 1, and one for each core")
        for worker, found in client.run(_inspect, scratch, on_error="return").items():
            if isinstance(found, Exception) or found[0] != VERSION:
                raise PaynopayError(f"the Dask worker {worker} needs paynopay {VERSION} installed")
            if not found[1]:
                raise PaynopayError(
                    f"the Dask worker {worker} cannot see {scratch}: put the log and the output on"
                    " storage that every worker has at the same path"
                )
        try:
            yield client.get_executor(pure=False), len(threads)
        except KilledWorker:
            raise PaynopayError(
                "Dask workers keep dying on one piece of the work, perhaps for lack of memory"
            ) from None
        except CancelledError:
            raise PaynopayError(f"the Dask scheduler at {address} was lost") from None


def _inspect(scratch: Path) -> tuple[str, bool]:
    return VERSION, scratch.is_dir()
