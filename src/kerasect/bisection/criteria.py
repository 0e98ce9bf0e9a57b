"""How a record becomes "as before" or "as after"."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

from kerasect.bisection import printed, wordings
from kerasect.model.outcomes import FAILURES
from kerasect.model.record import Record
from kerasect.results.signature import generalise
from kerasect.results.store import Store
from kerasect.results.suites import result_of, suite_results
from kerasect.search.observations import PASS, State
from kerasect.training.runs import Reference, Run

_ABSENT = re.compile(
    r"module '.*' has no attribute|^(Import|ModuleNotFound)Error|(unexpected|Unrecognized) keyword"
)


def lacks_the_feature(state: State) -> bool:
    """Whether a run failed only because what it calls has not been added yet."""
    return bool(_ABSENT.search(state.signature or ""))


class Criterion(Protocol):
    """What a search follows."""

    def state(self, record: Record) -> State:
        """Return the state that one run showed."""


class ByOutcome:
    """Runs are alike if their outcomes and signatures are, or if they word one error anew."""

    def __init__(self, package: str | None = None) -> None:
        """Without the bisected `package`, an error that is reworded counts as another."""
        self._package = package
        self._firsts: dict[str | None, Record] = {}

    def state(self, record: Record) -> State:
        """Return a run's outcome, with the signature under which its error was first seen."""
        first = record
        if self._package and record.outcome == "fail":
            firsts = self._firsts.values()
            same = (each for each in firsts if wordings.same_error(each, record, self._package))
            first = self._firsts.setdefault(record.signature, next(same, record))
        position = tuple(record.position)
        return State(record.outcome, first.signature, record.check, position, record.reason)


@dataclass(frozen=True)
class ByPrintedOutput:
    """A run that exits 0 is judged by one thing that it prints."""

    store: Store
    difference: printed.Difference

    @classmethod
    def find(cls, store: Store, good: Sequence[Record], bad: Sequence[Record]) -> Self | None:
        """Return the criterion for what the ends print differently. NaN is always the bad side."""
        for with_errors in (False, True):
            goods, bads = ([store.output(run, with_errors) for run in runs] for runs in (good, bad))
            if found := printed.difference(goods, bads):
                if found.kind == "finite" and not printed.is_finite(found.numbers[0]):
                    numbers = found.numbers[::-1]
                    found = replace(found, good=found.bad, bad=found.good, numbers=numbers)
                return cls(store, found)
        return None

    def state(self, record: Record) -> State:
        """Return a pass for a run that prints what the good end does, and else a failure."""
        if record.outcome != "pass":
            return ByOutcome().state(record)
        side, other = self.difference.side(self.store.output(record))
        text = f"prints {other or self.describe(record)}"
        if side == "good":
            return State("pass", text=text, only_prints=True)
        name = printed.name(other or self.difference.bad)
        return State("fail", name, check=True, text=text, only_prints=True)

    def unlabelled(self, record: Record) -> State:
        """Return a run's state where nobody has said which side is the good one.

        Only NaN, or words of alarm that the other side does not print, count against a side.
        """
        if self.difference.kind == "finite":
            return self.state(record)
        ours = self.describe(record)
        theirs = self.difference.bad if ours == self.difference.good else self.difference.good
        alarming = printed.is_alarming(ours) and not printed.is_alarming(theirs)
        return State("fail" if alarming else "pass", f"prints {ours}", check=True)

    def describe(self, record: Record) -> str:
        """Return what a run printed in the place that is followed."""
        found, output = self.difference, self.store.output(record)
        line = found.lines(output).get(found.place)
        if line and line.text:
            return line.text
        side, _ = found.side(output)
        return found.good if side == "good" else found.bad


@dataclass(frozen=True)
class ByTraining:
    """A script passes where it trains as it does at the good end."""

    store: Store
    reference: Reference

    def state(self, record: Record) -> State:
        """Return a pass, or a failure that is named after the first thing that differs."""
        run = Run.of(record, self.store)
        status, found = self.reference.judge(run)
        if status == "same":
            return PASS
        if run.record.outcome != "pass" and not run.steps:
            return ByOutcome().state(record)
        if status == "inconclusive":
            return State("skipped", "not comparable", text=" ".join(found.notes))
        first = found.differences[0]
        name = f"trains otherwise: {first.kind} {first.layer or first.name}"
        return State("fail", name, check=True, text=f"trains otherwise: {first.text}")


@dataclass(frozen=True)
class ByTests:
    """A project's suite is judged by the tests that differ between the ends."""

    store: Store
    tests: tuple[str, ...]

    @classmethod
    def find(cls, store: Store, good: Sequence[Record], bad: Sequence[Record]) -> Self | None:
        """Return the criterion for the tests that differ: the steady ones, if there are any."""
        ends = [[suite_results(store, run) for run in runs] for runs in (good, bad)]
        if not all(results for runs in ends for results in runs):
            return None
        differing, steady = [], []
        for test in dict.fromkeys(test for runs in ends for results in runs for test in results):
            ours, theirs = ({not _failure(run, test) for run in runs} for runs in ends)
            if ours != theirs:
                differing.append(test)
            if ours.isdisjoint(theirs):
                steady.append(test)
        return cls(store, tuple(steady or differing)) if differing else None

    @property
    def named(self) -> str:
        """The first few of its tests, for a sentence."""
        more = f" and {len(self.tests) - 5} more" if len(self.tests) > 5 else ""
        return ", ".join(self.tests[:5]) + more

    def state(self, record: Record) -> State:
        """Return a pass, or the failure of the first of its tests that fails."""
        results = suite_results(self.store, record)
        if not results:
            return ByOutcome().state(record)
        failing = [part for test in self.tests if (part := _failure(results, test))]
        if not failing:
            return PASS
        first, *rest = failing
        name = f"{first.test} (and {len(rest)} more)" if rest else first.test
        general = f"{name}: {generalise(first.signature or '')}"
        return State(first.outcome, general, check=True, text=f"{name}: {first.signature}")


def _failure(results: dict[str, Record], test: str) -> Record | None:
    """Return a test's record if it failed."""
    part = result_of(results, test)
    return part if part and part.outcome in FAILURES else None
