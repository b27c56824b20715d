"""The memory and the cluster that a command works with."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Annotated, Any

from typer import Option

from fastpca import settings
from fastpca.backends import resources

LOOPBACK = "127.0.0.1"
CONNECT_TIMEOUT_SECONDS = 30

Memory = Annotated[
    str | None,
    Option(help="Use at most so much, such as 4GB. Larger files are streamed.", metavar="SIZE"),
]
Scheduler = Annotated[
    str | None, Option(help="Work on the Dask cluster at this address.", metavar="ADDRESS")
]
Workers = Annotated[
    int | None,
    Option(help="Work on so many Dask processes on this machine.", min=1, max=1024, metavar="N"),
]


def _local_cluster(workers: int) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=max(resources.get_thread_count() // workers, 1),
        host=LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},  # it serves pages in any case
        worker_dashboard_address=None,
    )


def _client(address: Any) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise OSError(
            f"--scheduler {address} does not answer ({error}). Give the address that 'dask "
            "scheduler' prints, such as tcp://HOST:8786."
        ) from None


@contextmanager
def configure_resources(
    memory: str | None, scheduler: str | None, workers: int | None
) -> Iterator[None]:
    if scheduler and workers:
        raise ValueError("--scheduler joins a cluster, and --workers starts one. Choose one.")
    if (scheduler or workers) and not find_spec("distributed"):
        raise ImportError("A cluster needs Dask. Install fastpca's extra 'dask'.")
    with ExitStack() as stack:
        stack.enter_context(settings.config(memory=memory))
        if address := stack.enter_context(_local_cluster(workers)) if workers else scheduler:
            client = stack.enter_context(_client(address))
            try:
                client.wait_for_workers(1, 10 * CONNECT_TIMEOUT_SECONDS)
            except TimeoutError:
                raise OSError(f"The cluster at {scheduler} has no workers. Start some.") from None
        yield
