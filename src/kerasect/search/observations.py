"""What has been seen at each point of a history."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from kerasect.model.outcomes import FAILURES, Outcome
from kerasect.model.point import Point

# A fault that shows in half of the runs slips through this many once in 4,000 times.
FLAKY_RUNS = 12


@dataclass(frozen=True)
class State:
    """What one run showed. Runs that agree in outcome and signature show the same thing."""

    outcome: Outcome
    signature: str | None = None
    check: bool = field(default=False, compare=False)
    """Whether the probe ran to its end and judged, so that no other failure is hidden."""
    position: tuple[int, ...] = field(default=(), compare=False)
    """The script's line numbers at which it raised, outermost first."""
    text: str | None = field(default=None, compare=False)
    """The signature for people, with its real values."""
    only_prints: bool = field(default=False, compare=False)
    """Whether the script exits 0, so that the outcome only says which end it prints like."""

    @property
    def passed(self) -> bool:
        """Whether the run passed."""
        return self.outcome == "pass"

    @property
    def failed(self) -> bool:
        """Whether the run failed, hung or crashed."""
        return self.outcome in FAILURES

    @property
    def testable(self) -> bool:
        """Whether the run came to a verdict."""
        return self.failed or self.passed

    def __str__(self) -> str:
        reason = self.text or self.signature
        if self.only_prints:
            return str(reason)
        return f"{self.outcome} ({reason})" if reason else self.outcome


PASS = State("pass")
States = tuple[State, State]
"""The states before and after a change."""


@dataclass(frozen=True)
class Policy:
    """How hard a search tries."""

    width: int = 1
    """How many runs can be made at once when the search begins."""
    flaky: bool = False
    confidence: float = 0.999
    max_runs: int = 300


Run = Callable[[Sequence[tuple[Point, int]]], Sequence[State]]
"""Is given pairs of a point and an attempt's number, and returns the state of each."""
Recall = Callable[[Sequence[Point]], Mapping[Point, int]]
"""Returns how many runs of each point are on record."""


class Observations:
    """The states seen so far at each point, and the means to see more.

    It is a collection of the points that have a state.
    """

    def __init__(self, run: Run, policy: Policy, recall: Recall = lambda points: {}) -> None:
        self.policy = policy
        self.width = policy.width
        """How many runs can be made at once. Whoever makes the runs keeps it up to date."""
        self.flaky = policy.flaky
        """Whether the user said so, or some point has disagreed with itself."""
        self.stage = ""
        self.steps_left = 0
        """An estimate for this stage, or 0 if there is none."""
        self.window: Sequence[Point] = ()
        """The part of a line that the search has come down to, with a point on each side."""
        self._seen: dict[Point, list[State]] = {}
        self._run = run
        self._recall = recall

    def __contains__(self, point: object) -> bool:
        return point in self._seen

    def __iter__(self) -> Iterator[Point]:
        return iter(self._seen)

    def states(self, point: Point) -> Sequence[State]:
        """Return the state of each run of a point."""
        return self._seen.get(point, ())

    def runs(self, point: Point) -> int:
        """Return how often a point has been run."""
        return len(self.states(point))

    def state(self, point: Point) -> State:
        """Return a point's commonest state. One failure outweighs any number of passes."""
        others = Counter(state for state in self._seen[point] if not state.passed)
        return others.most_common(1)[0][0] if others else self._seen[point][0]

    def differ(self, one: Point, other: Point) -> bool:
        """Whether two points have different states."""
        return self.state(one) != self.state(other)

    def all_pass(self, points: Iterable[Point]) -> bool:
        """Whether every run of these points has passed."""
        return all(self.state(point).passed for point in points)

    @property
    def disagreed(self) -> bool:
        """Whether two runs of one point have shown different states."""
        return any(len(set(states)) > 1 for states in self._seen.values())

    def begin(self, stage: str) -> None:
        """Name what the next runs are for."""
        self.stage = stage
        self.steps_left = 0

    def close_window(self) -> None:
        """Note that the change in `window` has been found."""
        self.window = ()

    def sample(self, points: Iterable[Point]) -> None:
        """Run each point once more. A point may be listed several times."""
        asked: Counter[Point] = Counter()
        requests = []
        for point in points:
            requests.append((point, self.runs(point) + asked[point]))
            asked[point] += 1
        if not requests:
            return
        for (point, _), state in zip(requests, self._run(requests), strict=True):
            states = self._seen.setdefault(point, [])
            states.append(state)
            self.flaky |= state != states[0]

    def at_least(self, runs: int, points: Iterable[Point]) -> None:
        """Run each point until it has this many runs."""
        points = dict.fromkeys(points)
        self.sample(point for turn in range(runs) for point in points if self.runs(point) <= turn)

    def recall(self, points: Sequence[Point]) -> None:
        """Take in the runs that are on record, which cost nothing."""
        known = self._recall(points)
        self.sample(point for point in known for _ in range(self.runs(point), known[point]))

    def settle(self, points: Sequence[Point]) -> None:
        """Learn each point's state. A flaky fault gets many chances to show."""
        self.at_least(1, points)
        if self.flaky:
            for runs in range(2, FLAKY_RUNS + 1):
                self.at_least(runs, [point for point in points if self.state(point).passed])

    def assume(self, states: Mapping[Point, State]) -> set[Point]:
        """Give these states to the points that have none, without a run. Return those points."""
        unseen = states.keys() - self._seen.keys()
        self._seen |= {point: [states[point]] for point in unseen}
        return unseen

    def forget(self, points: Iterable[Point]) -> None:
        """Drop what was seen or assumed at these points."""
        for point in points:
            del self._seen[point]

    def restart(self, seen: dict[Point, list[State]], steady: bool = False) -> None:
        """Replace all that was seen. With `steady`, no point will disagree with itself."""
        self._seen = seen
        self.flaky = not steady and (self.policy.flaky or self.disagreed)
