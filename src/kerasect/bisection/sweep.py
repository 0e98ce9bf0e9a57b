"""Running the releases, and narrowing each change among them, the most telling first."""

from __future__ import annotations

import itertools

from kerasect.bisection import narrowing, printed, reported
from kerasect.bisection.criteria import lacks_the_feature
from kerasect.bisection.draft import DraftChange
from kerasect.bisection.inquiry import Inquiry
from kerasect.bisection.target import Target
from kerasect.bisection.timeline import firsts_of_minors
from kerasect.model.point import Commit, Point, Release
from kerasect.model.probe import SuiteProbe
from kerasect.search import blame
from kerasect.search.observations import Observations
from kerasect.text import clip

Placed = list[tuple[int, DraftChange]]
"""Changes, each with the index in the line of the first point that shows it."""


def all_changes(target: Target, inquiry: Inquiry) -> list[DraftChange]:
    """Return every change along the line, oldest first."""
    seen, line = target.seen, inquiry.line
    minors = firsts_of_minors(line)
    _run(seen, minors)
    if _nothing_fails(seen, minors):
        _run(seen, line)
        _look_closer(target, line)
    reason = _nothing_to_search(target, line)
    if reason and not inquiry.question.everything:
        target.notes.insert(0, reason)
        return []
    given = inquiry.ends if len(inquiry.ends) == 2 else []
    shown = ""
    was_flaky = None
    # Flakiness, once it is noticed, puts the releases' single runs in doubt, so all is done again.
    while was_flaky != seen.flaky:
        was_flaky = seen.flaky
        placed: Placed = []
        # The main branch comes first; patch releases then add what only they have.
        for points, with_additions in ((minors, False), (line, True)):
            _run(seen, points)
            if (latest := table(seen, line)) != shown:
                target.remark(shown := latest)
            tested = [point for point in points if is_usable(seen, point) or point in given]
            _each_change(target, inquiry, tested, placed, with_additions)
    if untestable := ", ".join(str(point) for point in line if point not in tested):
        target.notes.append(f"Could not be tested: {untestable}.")
    if tested and not placed:
        _explain_sameness(target, tested)
    return inquiry.found


def _explain_sameness(target: Target, tested: list[Point]) -> None:
    """A script that checks nothing may well print a wrong value on every version."""
    probe, state = target.cell.probe, target.seen.state(tested[0])
    if state.passed and (said := reported.mismatch(target, tested)):
        target.notes[:] = [note for note in target.notes if note != said]
    elif not state.passed or probe.has_rule or "assert" in probe.text:
        said = f"Every version gives {clip(str(state), 200)}."
    elif lines := [*printed.read(target.store.output(target.record(tested[-1]))).values()]:
        said = f"Every version from {tested[0]} on exits 0 and prints the same, which ends with:"
        said += "".join(f"\n  {clip(line.text, 110)}" for line in lines[-3:])
    else:
        said = "Every version exits 0, but the script prints nothing to compare."
        said += "\nIf a value is wrong, print it or assert what it should be."
    target.notes.insert(0, said)


def _nothing_to_search(target: Target, line: list[Point]) -> str | None:
    """Return the reason, if no minor release passes and they have nothing else to show."""
    seen = target.seen
    usable = [point for point in firsts_of_minors(line) if is_usable(seen, point)]
    states = set(map(seen.state, usable))
    mismatch = reported.mismatch(target, [point for point in line if point in seen])
    if not states or seen.flaky or not all(state.failed for state in states):
        if mismatch and mismatch not in target.notes:
            target.announce(mismatch)
        return None
    if mismatch:
        return f"{mismatch}\nNo minor release raises the reported one, and none passes."
    if len(states) > 1 or any(seen.state(each).passed for each in seen):
        return None
    state = clip(str(seen.state(usable[-1])), 200)
    return f"Every minor release from {usable[0]} to {usable[-1]} gives {state}."


def is_usable(seen: Observations, point: Point) -> bool:
    """Whether the probe came to a verdict at a point, or ran to its end."""
    state = seen.state(point)
    return state.testable or state.check


def choose_criterion(target: Target, good: Point, bad: Point) -> None:
    """As `Target.choose_criterion`, but spend no run on a suite that gives the same at both."""
    if target.seen.differ(good, bad) or not isinstance(target.cell.probe, SuiteProbe):
        target.choose_criterion(good, bad)


def table(seen: Observations, line: list[Point]) -> str:
    """Return a table of the points that have been run. Neighbours that agree share a row."""
    rows = {}
    for state, group in itertools.groupby(filter(seen.runs, line), seen.state):
        first, *rest = group
        name = f"{first} to {rest[-1]}" if rest else str(first)
        rows[name] = clip(str(state), 110)
    width = max(map(len, rows), default=0) + 2
    return "\n".join(f"  {name:<{width}}{text}" for name, text in rows.items())


def _run(seen: Observations, points: list[Point]) -> None:
    seen.begin(f"running {len(points)} versions")
    seen.settle(points[::-1])


def _nothing_fails(seen: Observations, points: list[Point]) -> bool:
    states = (seen.state(point) for point in points if is_usable(seen, point))
    return all(state.passed or lacks_the_feature(state) for state in states)


def _look_closer(target: Target, line: list[Point]) -> None:
    """Where every release passes, what they print may differ, or a fault may be flaky."""
    seen = target.seen
    passing = [point for point in firsts_of_minors(line) if seen.state(point).passed]
    if passing and _nothing_fails(seen, line):
        for point in passing[1:]:
            choose_criterion(target, passing[0], point)
        if target.judges_by_outcome:
            blame.ends_differ(passing[0], passing[-1], seen)
            seen.at_least(4, passing)


def _each_change(
    target: Target, inquiry: Inquiry, points: list[Point], placed: Placed, with_additions: bool
) -> None:
    """Narrow each change that is not yet placed, the newest first.

    Those that only add a function come last, and only `with_additions`.
    """
    state, line = target.seen.state, inquiry.line
    inquiry.lasting.update(map(state, points))
    oldest_first = [*itertools.pairwise(points), *itertools.pairwise(firsts_of_minors(points))]
    pairs = dict.fromkeys(reversed(oldest_first))
    quoted = {state(point) for point in points if reported.shows(target, point)}
    is_followed = bool(quoted) and not inquiry.question.everything
    for older, newer in sorted(pairs, key=lambda pair: lacks_the_feature(state(pair[0]))):
        before, after = state(older), state(newer)
        start, stop = line.index(older), line.index(newer)
        is_placed = any(start < at <= stop and change.after == after for at, change in placed)
        if before == after or is_placed or (lacks_the_feature(before) and not with_additions):
            continue
        is_addition = lacks_the_feature(before) and target.record(newer).outcome == "pass"
        if is_addition and placed and not inquiry.question.everything:
            _note(target, f"What the script calls was added in {newer}.")
            continue
        if is_followed and quoted.isdisjoint((before, after)):
            _note(target, "Changes without the reported error are left out; --all finds them.")
            continue
        inquiry.lasting |= {before, after}
        for change in narrowing.narrow(target, older, newer, (before, after)):
            if any(change.first in (other.first, *other.related) for _, other in placed):
                continue
            if is_addition and lacks_the_feature(change.before):
                change.verb = "changed"
                change.notes.append("It added what the script calls, and mended no fault.")
            if isinstance(newer, Commit) and not change.release and change.after == state(newer):
                # The release that follows a commit on the line has the change if it shows it.
                for following in line[stop + 1 : stop + 2]:
                    if isinstance(following, Release) and state(following) == change.after:
                        change.release = following
            at = line.index(change.release) if change.release in line else stop
            placed.append((at, change))
            placed.sort(key=lambda pair: pair[0])
            inquiry.found = [each for _, each in placed]
            target.remark(f"So far: at {change.first} it goes from {_shown(change)}.")


def _note(target: Target, note: str) -> None:
    if note not in target.notes:
        target.notes.append(note)


def _shown(change: DraftChange) -> str:
    return " to ".join(clip(str(state), 60) for state in (change.before, change.after))
