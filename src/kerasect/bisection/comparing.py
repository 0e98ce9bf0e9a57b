"""Comparing one probe on two points, for `diff`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from kerasect.bisection.observations import State
from kerasect.bisection.target import Target
from kerasect.errors import BadInput
from kerasect.model.outcomes import Verb, verb
from kerasect.model.point import Point

RUNS_OF_A_DIFFERENCE = 3


@dataclass(frozen=True)
class Comparison:
    """What one probe gave on each side."""

    probe: str
    replicas: int
    before: State
    after: State
    flaky: bool
    missing: str | None = None
    """What the script lacked on both sides, so that it tested nothing."""
    shortfall: str | None = None

    @property
    def ran(self) -> bool:
        """Whether the probe came to a verdict on either side."""
        return not self.missing and (self.before.testable or self.after.testable)

    @property
    def change(self) -> Literal[Verb, "same", "flaky", "untested"]:
        if self.missing:
            return "untested"
        if self.before == self.after:
            return "flaky" if self.flaky else "same"
        if self.after.outcome == "broken" and self.before.outcome != "broken":
            return "broke"
        return verb(self.before.outcome, self.after.outcome)

    def as_dict(self) -> dict[str, Any]:
        sides = {
            name: {"outcome": s.outcome, "signature": s.signature}
            for name, s in (("before", self.before), ("after", self.after))
        }
        return {
            "probe": self.probe,
            "replicas": self.replicas,
            "change": self.change,
            "flaky": self.flaky,
            "notes": [note for note in (self.missing, self.shortfall) if note],
            **sides,
        }


def compare(target: Target, before: Point, after: Point, runs: int) -> Comparison:
    observations, ends = target.observations, (before, after)
    observations.stage = target.cell.probe.name
    observations.at_least(1, ends)
    for state in map(observations.state, ends):
        if state.outcome == "unresolvable":
            raise BadInput(
                f"One side cannot be installed: {state.signature}",
                f"Try another --{target.cell.combination.backend} or --python.",
            )
    target.choose_criterion(before, after)
    observations.at_least(runs, ends)
    if observations.state(before) != observations.state(after):
        observations.at_least(RUNS_OF_A_DIFFERENCE, ends)
        observations.settle(ends)
    record = target.record(after)
    states = observations.state(before), observations.state(after)
    if not observations.flaky:
        states = (
            target.criterion.unlabelled(target.record(before)),
            target.criterion.unlabelled(record),
        )
    used = target.devices_used() or record
    lacking = target.missing_everywhere(ends)
    return Comparison(
        record.probe_label, used.replicas, *states, observations.flaky, lacking, used.shortfall
    )
