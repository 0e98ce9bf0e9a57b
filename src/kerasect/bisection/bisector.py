"""A whole bisection: find or check the ends, narrow each change, and say how sure it is."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from kerasect.bisection import blame, fixed_versions, hunks, masking
from kerasect.bisection.draft import Draft, DraftChange, overall, tested_nothing
from kerasect.bisection.narrowing import Narrower
from kerasect.bisection.observations import State
from kerasect.bisection.target import Target
from kerasect.bisection.timeline import Timeline, firsts_of_minors
from kerasect.errors import BadInput
from kerasect.model.answers import Progress
from kerasect.model.point import Commit, Point, Release


@dataclass(frozen=True)
class Question:
    """The ends as the user wrote them, and how much to find."""

    good: str | None = None
    bad: str | None = None
    everything: bool = False
    hunks: bool = False


class Bisector:
    """Answers one question about one target."""

    def __init__(self, target: Target, question: Question) -> None:
        self._target = target
        self._seen = target.observations
        self._question = question
        self._timeline = Timeline(target.project, target.lookup)
        self._narrower = Narrower(target, self._timeline)
        self._notes: list[str] = []
        self._lasting: set[State] = set()

    def run(self) -> Draft:
        target, question = self._target, self._question
        good, bad = (
            self._timeline.end(end) if end else None for end in (question.good, question.bad)
        )
        if good and good == bad:
            raise BadInput(f"--good and --bad are both {good}.", "Give two different ends, or one.")
        ends = (
            [*self._timeline.in_order(good, bad)] if good and bad else [*filter(None, (good, bad))]
        )
        line = self._line(ends)
        span = ends or [line[0], next((p for p in line[::-1] if isinstance(p, Release)), line[-1])]
        fixed_versions.hold(target, span, meanwhile=lambda: self._narrower.look_ahead(ends))
        self._require_runnable(ends)
        if good and bad and (lacking := target.missing_everywhere(ends)):
            return tested_nothing(lacking, fixed_versions.held(target, ends))
        if question.everything or not ends:
            changes = self._all(line)
        elif good and bad:
            changes = self._between(good, bad, line)
        else:
            changes = self._from_one_end(ends[0], line, bool(good))
        return self._conclude(changes, [point for point in line if point in self._seen.seen])

    def _conclude(self, changes: list[DraftChange], measured: list[Point]) -> Draft:
        target, repository = self._target, self._timeline.repository
        held = fixed_versions.held(target, measured)
        if lacking := target.missing_everywhere(list(filter(self._usable, measured))):
            return tested_nothing(lacking, held)
        masking.mark(changes, self._lasting, repository)
        for change in changes:
            if self._question.hunks and change.commit and repository:
                hunks.reduce(change, target, repository)
        if forced := [str(point) for point in measured if target.records[point][0].forced]:
            self._notes.append(f"Forced, against the packages' metadata: {', '.join(forced)}.")
        disagreed = any(len(set(states)) > 1 for states in self._seen.seen.values())
        if disagreed:
            self._notes.append("The probe is flaky: runs of one version disagreed.")
        untested = not any(self._seen.state(point).testable for point in measured)
        status = "inconclusive" if (disagreed or untested) and not changes else overall(changes)
        return Draft(status, changes, held, self._notes)

    def _line(self, ends: list[Point]) -> list[Point]:
        """The ends among the releases, in order: all of them, or those between two ends."""
        timeline = self._timeline
        if len(ends) == 2:
            return timeline.between(*ends)
        line = timeline.with_tip(timeline.releases())
        for end in set(ends) - set(line):
            line.insert(sum(timeline.in_order(point, end)[0] == point for point in line), end)
        return line

    def _require_runnable(self, ends: list[Point]) -> None:
        self._seen.at_least(1, ends)
        backend = self._target.cell.combination.backend
        for end in ends:
            state = self._seen.state(end)
            if state.outcome == "unresolvable":
                raise BadInput(
                    f"{end} cannot be installed: {state.signature}",
                    f"Try another --{backend} or --python.",
                )
            if state.outcome == "broken":
                remark = (
                    f"{end} does not import here ({state.signature}), so that is searched too. "
                    f"If it is not your question, give another end or another --{backend}."
                )
                self._target.progress(Progress("remark", remark))

    def _between(self, good: Point, bad: Point, line: list[Point]) -> list[DraftChange]:
        older, newer = line[0], line[-1]
        self._choose_criterion(good, bad)
        states = blame.ends_differ(older, newer, self._seen)
        if states is None:
            self._explain_sameness(line)
            return []
        self._lasting |= set(states)
        changes = self._narrower.narrow(older, newer, states)
        if self._seen.state(bad).outcome == "pass" and overall(changes) != "inconclusive":
            self._notes.append(
                f"The ends are the other way round: {bad} passes and {good} does not."
            )
        return changes

    def _from_one_end(self, end: Point, line: list[Point], is_good: bool) -> list[DraftChange]:
        """The nearest release that differs: later ones first from a good end, else earlier ones."""
        self._seen.stage = "finding the other end"
        blame.settle_end(end, self._seen, expect_failure=not is_good)
        at = line.index(end)
        earlier, later = line[:at][::-1], line[at + 1 :]
        others = later + earlier if is_good else earlier + later
        differing = None
        for start in range(0, len(others), width := self._seen.policy.width):
            self._seen.settle(others[start : start + width])
            for other in filter(self._usable, others[start : start + width]):
                self._choose_criterion(*((end, other) if is_good else (other, end)))
                states = {self._seen.state(end), self._seen.state(other)}
                differing = differing or (other if len(states) > 1 else None)
                if len(states) > 1 and State("pass") in states:
                    return self._narrow_pair(*self._timeline.in_order(end, other))
        if differing:
            return self._narrow_pair(*self._timeline.in_order(end, differing))
        return self._all(line)

    def _all(self, line: list[Point]) -> list[DraftChange]:
        self._seen.stage, self._seen.steps_left = f"running {len(line)} versions", 0
        self._seen.settle(line)
        if all(self._seen.state(point).outcome == "pass" for point in filter(self._usable, line)):
            for point in filter(self._usable, firsts_of_minors(line)[1:]):
                self._choose_criterion(next(filter(self._usable, line)), point)
            if self._target.judges_by_outcome:  # A flaky fault gets its chance to show.
                blame.ends_differ(line[0], line[-1], self._seen)
                self._seen.at_least(4, firsts_of_minors(line))
        while True:
            self._seen.settle(line)
            known = [(self._seen.state(point), self._seen.flaky) for point in line]
            usable = [point for point in line if self._usable(point) or point in self._given(line)]
            changes = self._each_change(usable)
            # Flakiness, once noticed, puts the releases' single runs in doubt.
            if known == [(self._seen.state(point), self._seen.flaky) for point in line]:
                break
        if untestable := [str(point) for point in line if point not in usable]:
            self._notes.append(f"Could not be tested: {', '.join(untestable)}.")
        if not changes and usable:
            self._notes.append(f"Every version gives {self._seen.state(usable[0])}.")
        return changes

    def _given(self, line: list[Point]) -> tuple[Point, ...]:
        return (line[0], line[-1]) if self._question.good and self._question.bad else ()

    def _each_change(self, line: list[Point]) -> list[DraftChange]:
        """Along the main branch first; patch releases then add what only they have."""
        state = self._seen.state
        self._lasting |= set(map(state, line))
        placed: list[tuple[int, DraftChange]] = []
        pairs = (
            [*itertools.pairwise(firsts_of_minors(line)), *itertools.pairwise(line)] if line else []
        )
        for older, newer in dict.fromkeys(pairs):
            told = any(
                change.release == newer and change.after == state(newer) for _, change in placed
            )
            if state(older) == state(newer) or told:
                continue
            for change in self._narrower.narrow(older, newer, (state(older), state(newer))):
                if not any(change.first in (other.first, *other.related) for _, other in placed):
                    if (
                        isinstance(newer, Commit)
                        and not change.release
                        and change.after == state(newer)
                    ):
                        following = line[line.index(newer) + 1 :][:1]
                        shows = (v for v in following if state(v) == change.after)
                        change.release = next((v for v in shows if isinstance(v, Release)), None)
                    placed.append(
                        (
                            line.index(
                                change.release
                                if change.release and change.release in line
                                else newer
                            ),
                            change,
                        )
                    )
        return [change for _, change in sorted(placed, key=lambda pair: pair[0])]

    def _narrow_pair(self, older: Point, newer: Point) -> list[DraftChange]:
        states = self._seen.state(older), self._seen.state(newer)
        self._lasting |= set(states)
        return self._narrower.narrow(older, newer, states)

    def _usable(self, point: Point) -> bool:
        state = self._seen.state(point)
        return state.testable or state.check

    def _choose_criterion(self, good: Point, bad: Point) -> None:
        if note := self._target.choose_criterion(good, bad):
            self._notes.append(note)

    def _explain_sameness(self, line: list[Point]) -> None:
        state, probe = self._seen.state(line[0]), self._target.cell.probe
        runs = self._seen.runs(line[0])
        self._notes.append(f"Both ends give {state}; each was run {runs} times.")
        if state.outcome == "pass" and not probe.has_rule:
            self._notes.append(
                "Nothing stable differs in what they print. Try --fail-if, or add an assert."
            )
        elif state.outcome == "pass" and probe.fail_if:
            output = self._target.measurer.store.output(
                self._target.record(line[-1]), with_errors=False
            )
            self._notes.append(
                f"--fail-if never matched. {line[-1]} printed:\n{output.strip()[-600:]}"
            )
        elif state.outcome != "pass":
            self._notes.append(
                self._target.measurer.store.text(self._target.record(line[0]).evidence)[
                    -1500:
                ].strip()
            )
        if self._target.project.tree and state.outcome == "pass":
            self._seen.stage = "looking between the ends"
            self._seen.at_least(1, inside := firsts_of_minors(line)[1:-1])
            if odd := [str(point) for point in inside if self._seen.state(point).failed]:
                self._notes.append(
                    f"But between them, {', '.join(odd)} failed: add --all to see why."
                )
