"""Comparing two versions of Keras on several probes."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kerasect.api import preparing, session
from kerasect.api.probes import Loader
from kerasect.api.requests import DiffRequest
from kerasect.bisection import fixed_versions
from kerasect.bisection.comparing import Comparison, compare
from kerasect.bisection.observations import Policy
from kerasect.bisection.target import Target
from kerasect.errors import BadInput
from kerasect.matrix.suites import FIRST_PROBES
from kerasect.model.answers import OnProgress
from kerasect.model.outcomes import BackendName, DeviceKind
from kerasect.model.point import point_of
from kerasect.projects.keras import KERAS

_DEFAULT_PROBES = (*FIRST_PROBES, "metrics", "convnet", "gan")


@dataclass(frozen=True)
class Diff:
    """The answer of `diff`."""

    comparisons: list[Comparison]
    backend: BackendName
    backend_version: str | None
    devices: DeviceKind

    def named(self, change: str) -> list[str]:
        return [each.probe for each in self.comparisons if each.change == change]

    @property
    def problems(self) -> list[str]:
        """A sentence for each reason why something that was asked for was not tested."""
        every = self.comparisons
        lacking = [
            f"{c.probe} tested nothing. On both sides: {c.missing}." for c in every if c.missing
        ]
        if lacking or any(each.ran for each in every):
            return lacking
        return [f"nothing was tested. Both sides give {every[0].after}."]

    @property
    def exit_code(self) -> int:
        return 1 if self.named("broke") else 2 if self.problems else 0


def diff(request: DiffRequest, progress: OnProgress) -> Diff:
    if request.keras:
        raise BadInput("--keras has no meaning here.", "A and B are the two Keras versions.")
    loader = Loader(request, progress)
    names = session.probe_names(request.probe) or _DEFAULT_PROBES
    probes = [each for name in names for each in loader.with_its_tests(name)]
    chosen = {probe.backend for probe, _ in probes} - {None}
    if len(chosen) > 1 and not request.backend:
        raise BadInput("The probes choose different backends.", "Run each alone, or add --backend.")
    counts = request.replicas or (max(probe.usual_replicas for probe, _ in probes),)
    comparisons = []
    with session.opened(request, progress) as opened:
        lookup, policy = opened.lookup, Policy(opened.measurer.executor.width)
        before, after = (lookup.one(KERAS.name, side) for side in (request.before, request.after))
        after = lookup.patched(KERAS.name, after, request.patch) if request.patch else after
        if before == after:
            raise BadInput("A and B are the same.", "Name two different versions, or add --patch.")
        ends = point_of(before), point_of(after)
        held = session.one_combination(request, lookup, next(iter(chosen), None))
        devices = opened.devices(counts, held.backend)
        if not request.probe:
            probes = [each for each in probes if each[0].about.runs_on(held.backend)]
        for cell in opened.cells(held, probes, devices, counts):
            if preparing.is_needed(cell.probe, loader):
                on = [
                    held.with_version("keras", s) if isinstance(s, str) else held.with_source(s)
                    for s in (before, after)
                ]
                cell = replace(cell, probe=preparing.prepared(cell, loader, opened, on))
            target = Target(
                opened.measurer, lookup, replace(cell, combination=held), KERAS, policy, progress
            )
            fixed_versions.hold(target, ends)
            held = replace(target.cell.combination, preferences=())
            comparisons += compare(target, *ends, request.repeat)
    return Diff(comparisons, held.backend, held.backend_version, devices)
