"""The workers of a Dask cluster that can run kerasect, and which of them is free."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from kerasect.errors import Error, Unavailable
from kerasect.model.answers import OnProgress, Progress
from kerasect.model.cell import Limits
from kerasect.model.machine import Machine
from kerasect.privacy import hide_credentials
from kerasect.running import cluster_worker
from kerasect.running.cluster_worker import Offer

T = TypeVar("T")

_SECONDS_TO_ANSWER = 90
_SECONDS_FOR_STRAGGLERS = 15
_SECONDS_BEFORE_ASKING_AGAIN = 30
_TICK = 0.25


@dataclass
class Worker:
    """A worker that can run kerasect, and how much of it this run is using."""

    address: str
    lease: Any
    offer: Offer
    installed: set[str]
    busy_threads: int = 0
    busy_cards: int = 0
    dropped: bool = False

    @property
    def cards(self) -> int:
        return len(self.offer.machine.gpus)

    @property
    def present(self) -> bool:
        return not self.dropped and self.lease.status == "finished"

    def room(self, cards: int) -> int:
        return min(self.offer.threads, self.cards // cards) if cards else self.offer.threads

    def is_free(self, cards: int) -> bool:
        return self.busy_threads < self.offer.threads and self.busy_cards + cards <= self.cards


class Pool:
    """The cluster's workers as they are now. No call to Dask is made with the mutex held."""

    def __init__(
        self, client: Any, limits: Limits, jobs: int | None, patience: float, progress: OnProgress
    ) -> None:
        self._client, self._limits, self._progress = client, limits, progress
        self._jobs, self._patience = jobs or math.inf, patience
        self._changed = threading.Condition()
        self._workers: dict[str, Worker] = {}
        self._asking: set[str] = set()
        self._unusable: dict[str, float] = {}
        """When each was last asked."""
        self._last_had: dict[int, float] = {}
        """For a number of GPUs, when there last was a worker with as many. All waits share it."""
        self._announced: set[int] = set()
        self._measuring = 0
        self._closed = False

    def start(self, cards: int, patience: float) -> Machine:
        """Wait for a worker with so many GPUs, and return the machine that has the most."""
        began = time.monotonic()
        with contextlib.suppress(OSError):
            self._update(self._client.nthreads())
        in_background(self._watch)
        with self._changed:
            while not (fit := self._fit(cards)):
                self._wait_for_one(cards, began, patience)
            # `--devices auto` should not depend on which worker answers first.
            self._changed.wait_for(lambda: not self._asking, _SECONDS_FOR_STRAGGLERS)
            fit += self._fit(cards)
            return max(fit, key=lambda worker: worker.cards).offer.machine

    def room(self, cards: int) -> int:
        """How many cells that need so many GPUs can run at once."""
        with self._changed:
            return max(1, int(min(self._jobs, sum(w.room(cards) for w in self._fit(cards)))))

    def has_had(self, cards: int) -> bool:
        return cards in self._last_had

    @contextlib.contextmanager
    def take(self, cards: int, base: str | None) -> Iterator[Worker]:
        """Wait for a thread and GPUs on one worker. `base` is a cell's environment, if any."""
        with self._changed:
            worker = self._free_worker(cards, base)
            self._count(worker, cards, base, 1)
            worker.installed.update([base] if base else [])
        try:
            yield worker
        finally:
            with self._changed:
                self._count(worker, cards, base, -1)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for worker in self._workers.values():
                worker.dropped = True
            self._changed.notify_all()

    def _count(self, worker: Worker, cards: int, base: str | None, step: int) -> None:
        worker.busy_threads += step
        worker.busy_cards += step * cards
        self._measuring += step if base else 0

    def _fit(self, cards: int) -> list[Worker]:
        return [w for w in self._workers.values() if w.present and w.cards >= cards]

    def _free_worker(self, cards: int, base: str | None) -> Worker:
        while True:
            fit = self._fit(cards)
            free = [worker for worker in fit if worker.is_free(cards)]
            if free and not (base and self._measuring >= self._jobs):
                # The fewest GPUs, so that the larger workers stay free for the larger cells.
                return min(free, key=lambda w: (base not in w.installed, w.cards, w.busy_threads))
            if fit:
                self._changed.wait(_TICK)
            else:
                self._wait_for_one(cards, self._last_had[cards], self._patience)

    def _wait_for_one(self, cards: int, since: float, patience: float) -> None:
        """Wait a moment for a fit worker, or give up."""
        if self._closed:
            raise Unavailable("Interrupted.")
        left = since + patience - time.monotonic()
        status = self._client.status
        if status == "closed" or (status != "running" and left <= 0):
            raise Unavailable(
                "The Dask scheduler was lost.", "Start it again; the same command goes on."
            )
        # One that has joined and not yet answered may be the one.
        answer_due = self._asking - self._unusable.keys() and left > -_SECONDS_TO_ANSWER
        wanted = "worker" + (f" with {cards} GPU{'s' * (cards > 1)}" if cards else "")
        if left <= 0 and not answer_due:
            raise Unavailable(
                f"No usable Dask {wanted} joined within {patience:g} s.", self._way_out(cards)
            )
        if cards not in self._announced and not answer_due:
            self._announced.add(cards)
            text = f"waiting up to {math.ceil(left)} s for a Dask {wanted} (KERASECT_WORKER_WAIT)"
            lost = "lost the Dask scheduler; waiting for it to answer again"
            self._progress(Progress("remark", text if status == "running" else lost))
        self._changed.wait(_TICK)

    def _way_out(self, cards: int) -> str:
        start = f'Start one with --resources "GPU={cards}"' if cards else "Start one"
        install = "install this kerasect on every worker, " if self._unusable else ""
        return f"{start}, {install}or raise KERASECT_WORKER_WAIT; the same command goes on."

    def _watch(self) -> None:
        while not self._closed:
            time.sleep(_TICK)
            with contextlib.suppress(Exception):  # If the scheduler has gone, so have the leases.
                self._update(self._client.nthreads())

    def _update(self, listed: dict[str, int]) -> None:
        now = time.monotonic()
        with self._changed:
            for address, worker in list(self._workers.items()):
                if address in listed and worker.present:
                    self._note(worker)
                else:
                    self._workers.pop(address).dropped = True
            for address in listed.keys() - self._workers.keys() - self._asking:
                due = now - self._unusable.get(address, -math.inf) > _SECONDS_BEFORE_ASKING_AGAIN
                if due and not self._closed:
                    self._asking.add(address)
                    in_background(self._ask, address)

    def _note(self, worker: Worker) -> None:
        for cards in range(worker.cards + 1):
            self._last_had[cards] = time.monotonic()
            self._announced.discard(cards)

    def _ask(self, address: str) -> None:
        """Take a lease on a new worker, and learn what it has."""
        try:
            lease = self._client.scatter("lease", workers=[address], hash=False, direct=False)
            offer: Offer = self._client.run(
                cluster_worker.begin,
                *(lease.key, self._limits),
                workers=[address],
                callback_timeout=_SECONDS_TO_ANSWER,
            )[address]
            worker = Worker(address, lease, offer, set(offer.installed))
            with self._changed:
                worker.dropped = self._closed
                self._workers[address] = worker
                self._unusable.pop(address, None)
                self._note(worker)
                if offer.declared_gpus > worker.cards:
                    self._warn(
                        address, f"declares {offer.declared_gpus} GPUs and has {worker.cards}"
                    )
        except Exception as problem:  # Whatever the worker raised, or Dask.
            why = problem.message if isinstance(problem, Error) else repr(problem)
            with self._changed:
                known = address in self._unusable
                self._unusable[address] = time.monotonic()
                if not known:
                    self._warn(address, f"cannot run kerasect, and is left out: {why[:200]}")
        finally:
            with self._changed:
                self._asking.discard(address)
                self._changed.notify_all()

    def _warn(self, address: str, text: str) -> None:
        if not self._closed:
            self._progress(Progress("warning", hide_credentials(f"the worker {address} {text}")))


def in_background(function: Callable[..., T], *arguments: object) -> Future[T]:
    """On a daemon thread: a pool's would keep an interrupted run from exiting."""
    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as problem:
            future.set_exception(problem)

    threading.Thread(target=call, daemon=True).start()
    return future
