"""Measuring on Dask workers. Each builds its own environments; only records come back.

The client picks the worker for each task. Dask cannot prefer a worker without also loosening the
need for GPUs, does not know which workers can run kerasect, and lets a task wait for ever.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import os
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, wait
from typing import Any, TypeVar

from kerasect.environments import build, sources
from kerasect.errors import BadInput, Error, Unavailable
from kerasect.model.answers import OnProgress
from kerasect.model.cell import Cell, Limits
from kerasect.model.combination import Combination, Lock, Source
from kerasect.model.outcomes import DeviceChoice
from kerasect.model.record import Measurement
from kerasect.privacy import hide_credentials
from kerasect.running import cluster_worker, verdict
from kerasect.running.cluster_pool import Pool, Worker, in_background
from kerasect.running.cluster_worker import LeaseEnded
from kerasect.running.recording import Recorder

T = TypeVar("T")

_WAIT_FOR_FIRST = 600
_WAIT_AFTER_LOSS = 120
_TICK = 0.25
# A probe that takes its worker down must not go through the whole cluster.
_MOST_LOSSES = 4


class Cluster:
    """The executor for a Dask cluster."""

    def __init__(
        self,
        address: str,
        limits: Limits,
        jobs: int | None,
        refresh: bool,
        progress: OnProgress,
        devices: DeviceChoice,
        replicas: Sequence[int],
    ) -> None:
        first_wait, later_wait = _waits()
        self._limits, self._refresh = limits, refresh
        self._portable: dict[str, Source] = {}
        self._cards = {"gpu": min(replicas, default=1), "logical-gpu": 1}.get(devices, 0)
        """The GPUs that the latest cell needed, and so the next will."""
        self._client = _connect(address)
        self._pool = Pool(self._client, limits, jobs, later_wait, progress)
        try:
            self.machine = self._pool.start(self._cards, first_wait)
        except BaseException:
            self.close()
            raise

    @property
    def slots(self) -> int:
        return self._pool.room(min(self._cards, 1))

    @property
    def width(self) -> int:
        return self._pool.room(self._cards)

    def resolve(self, combination: Combination, gpu: bool) -> Lock:
        asked = combination
        for source in combination.sources:
            asked = asked.with_source(self._with_files(source))
        return self._call(cluster_worker.Resolve(asked, gpu, self._refresh))

    def prepare(self, cell: Cell, lock: Lock) -> None:
        """Nothing: which worker will take a cell is not known until one is free."""

    def submit(self, cell: Cell, lock: Lock) -> Future[Measurement]:
        self._cards = cell.cards
        return in_background(self._measure, cell, lock)

    def close(self) -> None:
        """Closing the connection ends the leases, and the workers clear up."""
        self._pool.close()
        with contextlib.suppress(OSError):
            self._client.close(timeout=3)

    def _measure(self, cell: Cell, lock: Lock) -> Measurement:
        if self._pool.has_had(cell.cards):
            try:
                task = cluster_worker.Measure(cell, lock)
                return self._call(task, cell.cards, build.base_key(lock))
            except Error as problem:
                judged = verdict.error(problem.message, str(problem))
        else:
            judged = verdict.Judgement("skipped", f"needs {cell.cards} GPUs", reusable=False)
        return Recorder(self.machine, self._limits).write(cell, lock, judged)

    def _call(self, task: Callable[[str], T], cards: int = 0, base: str | None = None) -> T:
        for _ in range(_MOST_LOSSES):
            with self._pool.take(cards, base) as worker:
                try:
                    return self._call_on(worker, task, cards)
                except LeaseEnded:
                    worker.dropped = True  # If it is still there, it is given a new lease.
            time.sleep(_TICK)  # Workers are often lost together; let the news of the rest arrive.
        raise Unavailable(
            f"{_MOST_LOSSES} workers in a row were lost while they ran this.",
            "See their logs. If they ran out of memory, set --memory.",
        )

    def _call_on(self, worker: Worker, task: Callable[[str], T], cards: int) -> T:
        import distributed

        try:
            # Bound here: given a key as an argument, Dask would pass its data instead.
            remote = self._client.submit(
                functools.partial(task, worker.lease.key),
                key=f"kerasect-{secrets.token_hex(8)}",
                workers=[worker.address],
                resources={"GPU": cards} if cards else None,
            )
            result: Future[T] = in_background(remote.result)
            while not wait([result], _TICK).done:
                if not worker.present:
                    remote.release()
                    raise LeaseEnded
            return result.result()
        except (Error, LeaseEnded):
            raise
        except Exception as problem:  # Whatever the worker raised, or Dask.
            if isinstance(problem, CancelledError | distributed.KilledWorker) or not worker.present:
                raise LeaseEnded from None
            raise Unavailable(
                f"The cluster failed: {type(problem).__name__}.",
                "See the workers' logs, and install the same kerasect everywhere.",
            ) from None

    def _with_files(self, source: Source) -> Source:
        if source.name not in self._portable:
            self._portable[source.name] = sources.portable(source)
        return self._portable[source.name]


def _waits() -> tuple[float, float]:
    """Seconds to wait for the first fit worker, and for another once the last is lost."""
    written = os.environ.get("KERASECT_WORKER_WAIT")
    if not written:
        return _WAIT_FOR_FIRST, _WAIT_AFTER_LOSS
    with contextlib.suppress(ValueError):
        if 0 <= (seconds := float(written)) < math.inf:
            return seconds, seconds
    raise BadInput(f"KERASECT_WORKER_WAIT={written[:40]} is not a time.", "Give seconds, like 600.")


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise BadInput(
            "--scheduler needs Dask.", "Install kerasect with its [cluster] extra."
        ) from None
    logging.getLogger("distributed").setLevel(logging.ERROR)
    # It logs a traceback for a lost scheduler, which we report in a line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        return distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError, TypeError) as problem:
        shown = hide_credentials(f"Cannot reach the Dask scheduler at {address}: {problem}")
        raise Unavailable(
            shown, "Start it with `dask scheduler`; see docs/gpus-and-clusters.md."
        ) from None
