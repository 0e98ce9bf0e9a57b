"""Reducing a script to the least that still shows its fault."""

from __future__ import annotations

import ast
import re
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from kerasect import places
from kerasect.api import bisect, session
from kerasect.api.probes import Loader
from kerasect.api.requests import ReduceRequest
from kerasect.backends import BACKENDS
from kerasect.bisection import criteria, fixed_versions
from kerasect.bisection.reducing import edits, writing
from kerasect.bisection.reducing.goal import End, Goal
from kerasect.bisection.reducing.reducer import Reducer
from kerasect.bisection.target import Target
from kerasect.errors import BadInput, Unavailable
from kerasect.model.answers import OnProgress, Progress, Reduction
from kerasect.model.outcomes import FAILURES
from kerasect.model.point import Point
from kerasect.model.probe import Invocation, ModelProbe, ScriptProbe
from kerasect.search.observations import State
from kerasect.text import clip, counted, digest, write_whole

_RUNS, _FLAKY_RUNS = 2, 12
_KERAS_WIDTH = 80


def reduce(request: ReduceRequest, progress: OnProgress) -> Reduction:
    """Shrink a script, and keep the best so far in the output file."""
    loader = Loader(request, progress, usual_seed="none" if request.flaky else "0")
    probe, variant = bisect.load_one(loader, request.probe)
    if not isinstance(probe, ScriptProbe) or isinstance(probe, ModelProbe) or request.prepare:
        hint = "Name one script, notebook or report, and leave out --prepare."
        raise BadInput(f"{request.probe} cannot be reduced.", hint)
    out = _output_file(request, probe)
    script = probe.as_kind(ScriptProbe)
    if request.good and request.bad:  # With one end, those values are what must stay the same.
        tree = ast.parse(script.source)
        if edit := edits.plain_messages(tree):
            plain = ast.unparse(edits.applied(tree, [edit]))
            script = replace(script, code=script.code | {script.script: plain.encode()})
    goal, seconds = _goal(request, script, variant, progress)
    about = f"Reduced by kerasect. It fails on {goal.ends[0].name}."

    def keep(source: str) -> None:
        _write(out, writing.formatted(source, about))
        progress(Progress("step", f"{counted(_statements(source), 'statement')} so far, in {out}"))

    # A cut can make a loop endless, and no smaller script needs much longer than the whole did.
    impatient = replace(request, deadline=min(request.deadline, 3 * seconds + 20))
    with session.opened(impatient, progress) as opened:
        goal.measurer = opened.measurer
        reducer = Reducer(goal, keep)
        reducer.reduce()
        best, alone = _confirmed(goal, reducer.history)
        needs = _still_needs(goal, best)
        ends = {end.name: _shown(goal, end, best) for end in goal.ends[::-1]}
        if not needs:  # Otherwise those words may hold the user's data.
            sides = (f"On {end}: {said.rstrip('.')}." for end, said in ends.items())
            about = " ".join(["Reduced by kerasect.", *sides])
        _write(out, writing.formatted(alone, about))
        if request.test:
            _write(out, _test(goal, best, about, loader))
    return Reduction(
        script=str(out),
        is_test=request.test,
        statements=(_statements(probe.source), _statements(best)),
        ends=ends,
        rate=goal.ends[0].rate,
        needs=needs,
        runs=opened.measurer.runs,
    )


def _output_file(request: ReduceRequest, probe: ScriptProbe) -> Path:
    """Only a file that is still as an earlier reduction wrote it is replaced."""
    ending = "reduced_test" if request.test else "reduced"
    out = request.out or Path(f"{_name(probe)}_{ending}.py")
    is_ours = out.is_file() and _receipt(out.read_text("utf-8", "replace")).exists()
    is_input = is_ours and Path(request.probe).exists() and out.samefile(request.probe)
    if out.exists() and (is_input or not is_ours):
        raise BadInput(f"{out} exists, and would be replaced.", "Give --out another name.")
    return out


def _write(out: Path, text: str) -> None:
    write_whole(_receipt(text), "")
    write_whole(out, text)


def _receipt(text: str) -> Path:
    """Return the empty file which shows that a reduction has written this text."""
    return places.cache() / "reduced" / digest(text.split())


def _goal(
    request: ReduceRequest, probe: ScriptProbe, variant: str | None, progress: OnProgress
) -> tuple[Goal, float]:
    """Run the whole script at its ends. Return what it does there, and its longest time."""
    named = [end for end in (request.bad, request.good) if end]
    if not named:
        raise BadInput("No version is named.", "Give --bad, and --good if you know one.")
    with session.opened(request, progress) as opened:
        _, target, _ = bisect.target_for(
            bisect.with_implied_flags(request, probe), opened, probe, variant, []
        )
        points = [target.timeline.end(end) for end in named]
        fixed_versions.hold(target, points)
        target.require_installable(points)
        if len(points) == 2:
            target.choose_criterion(points[1], points[0])
        if target.judges_by_outcome:
            target.follow(criteria.ByOutcome())  # Lines move, so only equal words are one error.
        ends = _ends(target, points, _FLAKY_RUNS if request.flaky else _RUNS)
        assert isinstance(target.cell.probe, ScriptProbe)
        goal = Goal(opened.measurer, target.criterion, ends, target.cell.probe)
        if len(ends) == 1:
            _require_the_same_values(goal)
    return goal, max(run.seconds for runs in target.records.values() for run in runs)


def _ends(target: Target, points: list[Point], runs: int) -> list[End]:
    """What the script does at each point, the failing one first."""
    target.seen.at_least(runs, points[:1])
    ends = []
    for point in points:
        states = Counter(map(target.criterion.state, target.records[point]))
        if len(states) > 1 and runs < _FLAKY_RUNS:
            return _ends(target, points, _FLAKY_RUNS)
        state = max(states, key=lambda each: (each.outcome in FAILURES, states[each]))
        cell = replace(target.cell, combination=target.combination(point))
        ends.append(End(str(point), cell, state, states[state] / states.total()))
    ends.sort(key=lambda end: end.state.outcome not in FAILURES)
    if lacking := target.missing_everywhere(points):
        raise BadInput(f"The script tests nothing, since it stops at a {lacking}.")
    if ends[0].state.outcome not in FAILURES:
        hint = "Say what is wrong with an assertion or --fail-if, or add --flaky."
        raise BadInput(f"The script does not fail on {' or '.join(map(str, points))}.", hint)
    if len(ends) == 2 and ends[0].state == ends[1].state:
        hint = "Name a --good on which it works, or leave that out."
        raise BadInput(f"The script does the same at both ends: {_in_words(ends[0].state)}.", hint)
    return ends


def _require_the_same_values(goal: Goal) -> None:
    """With one end, a failed assertion must go on showing the values that it shows now."""
    (end,) = goal.ends
    if "assert" in (end.state.signature or "").lower():
        runs = [goal.run(end, [goal.probe.source], attempt)[0] for attempt in range(2 * end.tries)]
        failed = [run for run in runs if run.outcome in FAILURES]
        details = {goal.details(run) for run in failed}
        state = goal.criterion.state(failed[0]) if failed else end.state
        same = details.pop() if len(details) == 1 else ""
        goal.ends = [replace(end, state=state, details=same)]


def _confirmed(goal: Goal, history: list[str]) -> tuple[str, str]:
    """Return the smallest script that new runs bear out, and its form that runs without us."""
    for source in reversed(history):
        alone = source
        (record,) = goal.run(goal.ends[0], [source])
        if record.replicas > 1 and record.devices == "logical-cpu":
            alone = writing.with_devices(source, BACKENDS[record.backend], record.replicas)
        if goal.is_met([alone], is_fresh=True)[0]:
            return source, alone
    raise Unavailable("New runs no longer show the fault.", "If it comes and goes, add --flaky.")


def _still_needs(goal: Goal, source: str) -> list[str]:
    """The user's other files, unless the script does as well without any."""
    probe = goal.probe
    others = [name for name in (*probe.code, *probe.data) if name != probe.script]
    alone = replace(probe, code={probe.script: b""}, data={})
    if not others or replace(goal, probe=alone).is_met([source])[0]:
        return []
    return [name for name in others if Path(name).stem in source] or others


def _test(goal: Goal, source: str, about: str, loader: Loader) -> str:
    """Return the script as a test, once that has been seen to fail and to pass where it should."""
    failing = goal.ends[0]
    (record,) = goal.run(failing, [source])
    replicas = record.replicas if "Strategy(" in source else 1
    test = writing.as_test(
        source, _name(goal.probe), record.backend, replicas, _rules(goal, source)
    )
    test = writing.formatted(test, about, _KERAS_WIDTH)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reduced_test.py").write_text(test, "utf-8")
        loaded, _ = loader.load("reduced_test.py", Path(folder))
    loaded = replace(loaded, data=goal.probe.data, code=goal.probe.code | loaded.code)
    loaded = replace(loaded, given=replace(loaded.given, fail_if=None, pass_if=None))
    plans = goal.measurer.plan([replace(end.cell, probe=loaded) for end in goal.ends])
    for end, plan in zip(goal.ends, plans, strict=True):
        wanted = end.state.outcome in FAILURES
        runs = (goal.measurer.records([(plan, at)])[0] for at in range(2 * end.tries))
        if not any((run.outcome in FAILURES, run.reusable) == (wanted, True) for run in runs):
            hint = "The reduced script is in the output file instead."
            raise Unavailable(
                f"As a test, it does not do on {end.name} what the script does.", hint
            )
    return test


def _rules(goal: Goal, source: str) -> Invocation:
    """What a test must assert of the output, for a script that only prints."""
    if not isinstance(goal.criterion, criteria.ByPrintedOutput):
        return goal.probe.given
    if goal.criterion.difference.kind == "finite":
        return Invocation(fail_if=r"(?i)\b(nan|inf)\b")
    good = goal.criterion.describe(goal.run(goal.ends[-1], [source])[0])
    # The last digits of a number vary between machines.
    return Invocation(pass_if=re.sub(r"(\\\.\d{3})\d+", r"\1\\d*", re.escape(good)))


def _name(probe: ScriptProbe) -> str:
    return (
        re.sub(r"[^a-z0-9]+", "_", Path(probe.name).stem.lower()).strip("_0123456789") or "script"
    )


def _shown(goal: Goal, end: End, source: str) -> str:
    """Return what this script does at an end. The whole script's values are not its own."""
    runs = (goal.run(end, [source], attempt)[0] for attempt in range(2 * end.tries))
    states = map(goal.criterion.state, runs)
    return _in_words(next((state for state in states if state == end.state), end.state))


def _in_words(state: State) -> str:
    if state.passed and not state.text:
        return "it passes"
    return clip(" ".join(str(state.text or state.signature or state).split()).rstrip("."), 140)


def _statements(source: str) -> int:
    return sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(source)))
