"""Turning a request into the objects that measure."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kerasect import places, projects
from kerasect.api import stores
from kerasect.api.requests import Installing, Measuring, Running
from kerasect.environments import cache
from kerasect.environments.git import RepositoryChoice
from kerasect.environments.index import Index
from kerasect.errors import BadInput
from kerasect.matrix import suites
from kerasect.matrix.expand import VersionLookup, combinations
from kerasect.matrix.suites import Block, Value
from kerasect.model.answers import OnProgress, Progress
from kerasect.model.cell import Cell, Limits
from kerasect.model.combination import Combination
from kerasect.model.outcomes import DEVICE_KINDS, DeviceKind
from kerasect.model.probe import Probe
from kerasect.running.executors import Executor, Local
from kerasect.running.measurer import Measurer
from kerasect.scripts import load


@dataclass(frozen=True)
class Session:
    """The store, the executor and the index for one request."""

    request: Running
    measurer: Measurer
    lookup: VersionLookup
    progress: OnProgress

    def devices(self, replicas: Sequence[int]) -> DeviceKind:
        machine = self.measurer.executor.machine
        kind = machine.choose(self.request.devices, replicas)
        if self.request.devices == "auto":
            why = machine.why_no_gpu or machine.model(kind)
            self.progress(Progress("remark", f"devices: {DEVICE_KINDS[kind]} ({why})"))
        return kind

    def cells(
        self,
        combination: Combination,
        probes: Sequence[tuple[Probe, Sequence[str | None]]],
        devices: DeviceKind,
        counts: Sequence[int],
    ) -> list[Cell]:
        return [
            Cell(combination, probe, variant, devices, count, self.request.isolated)
            for probe, variants in probes
            for variant in variants
            for count in counts
        ]


@contextlib.contextmanager
def opened(request: Running, progress: OnProgress) -> Iterator[Session]:
    installing = request if isinstance(request, Installing) else Installing()
    memory = cache.parse_size(request.memory) if request.memory else None
    cache.limit()  # A mistake in it should not wait for the first build.
    limits = Limits(request.timeout, request.deadline, memory)
    with contextlib.ExitStack() as stack:
        lookup = version_lookup(installing, stack)
        store = stores.store_at(request.results or places.user_results(), progress)
        executor: Executor
        if request.scheduler:
            from kerasect.running.cluster import Cluster

            executor = Cluster(
                *(request.scheduler, limits, request.jobs, installing.refresh),
                *(progress, request.devices, request.replicas),
            )
        else:
            executor = Local(limits, request.jobs, installing.refresh)
        stack.callback(executor.close)
        yield Session(request, Measurer(store, executor, limits), lookup, progress)


def version_lookup(request: Installing, stack: contextlib.ExitStack) -> VersionLookup:
    repository = RepositoryChoice(request.repo, projects.tree_of("keras").url, stack)
    return VersionLookup(Index(request.refresh), repository)


def block(request: Installing) -> Block:
    """The block that the version flags describe."""
    axes = request.axes
    words = [value.text.lower() for value in axes["tf_keras"]]
    if request.api == "tf-keras" and (not words or "none" in words):
        axes["tf_keras"] = (Value("match"),)
    return Block(
        *(axes["keras"], axes["tensorflow"], axes["tf_keras"], axes["python"]),
        api=request.api,
        constraints=tuple(map(suites.requirement, request.constraint)),
        as_of=suites.iso_date(request.as_of) if request.as_of else None,
        force=request.force,
    )


def one_combination(request: Installing, lookup: VersionLookup) -> Combination:
    found = combinations(block(request), lookup)
    if len(found) > 1:
        raise BadInput(f"The version flags name {len(found)} combinations.", "Give one of each.")
    return found[0]


def probe_names(written: Sequence[str]) -> list[str]:
    """`--probe nan,sync` is two probes; a path with a comma is one."""
    split = (text.split(",") if re.fullmatch(r"[\w:,-]+", text) else [text] for text in written)
    return [part for parts in split for part in parts]


def script_options(request: Measuring, progress: OnProgress, usual_seed: str = "0") -> load.Options:
    seed = (request.seed or usual_seed).lower()
    if seed != "none" and not (seed.isdecimal() and len(seed) < 10):
        raise BadInput(f"--seed {seed} is not a seed.", "Give a whole number, or none.")

    def confirm(url: str, code: str) -> None:
        progress(Progress("remark", f"--- {url}\n{code}\n---"))
        question = "This code will run with your rights, in no sandbox. Run it?"
        if not (request.yes or (request.confirm and request.confirm(question))):
            raise BadInput(
                "The code was not run.", "Answer y, or pass --yes once you have read it."
            )

    return load.Options(
        requirements=tuple(map(suites.requirement, request.requirements)),
        arguments=request.arg,
        env=dict(map(_variable, request.env)),
        data=request.data,
        fail_if=request.fail_if,
        pass_if=request.pass_if,
        seed=None if seed == "none" else int(seed),
        confirm=confirm,
    )


def _variable(written: str) -> tuple[str, str]:
    name, given, value = written.partition("=")
    if not name or (not given and name not in os.environ):
        raise BadInput(f"--env {written}: no such variable is set.", "Write --env NAME=VALUE.")
    return name, value if given else os.environ[name]
