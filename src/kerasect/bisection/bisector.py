"""A whole bisection: check the ends, narrow each change, and say how sure it is."""

from __future__ import annotations

from kerasect.bisection import (
    criteria,
    ends,
    fixed_versions,
    following,
    hunks,
    masking,
    narrowing,
    reported,
    sweep,
    wordings,
)
from kerasect.bisection.draft import Draft, DraftChange, Interrupted, overall, tested_nothing
from kerasect.bisection.inquiry import Inquiry, Question, place
from kerasect.bisection.one_end import from_one_end
from kerasect.bisection.target import Target
from kerasect.bisection.timeline import firsts_of_minors
from kerasect.model.point import Point, Release
from kerasect.search import blame
from kerasect.search.observations import Observations, State
from kerasect.text import clip


def find_changes(target: Target, question: Question) -> Draft:
    """Return the answer to a question. Ctrl-C raises `Interrupted`, with what is known by then."""
    inquiry = place(question, target.timeline)
    try:
        _hold_versions(target, inquiry)
        if objection := ends.objection(target, inquiry):
            return objection
        changes = wordings.fold(_search(target, inquiry))
        return _conclude(target, inquiry, changes)
    except KeyboardInterrupt as signal:
        interrupted = Interrupted(*signal.args)
        interrupted.draft = _so_far(target, inquiry)
        raise interrupted from None


def _hold_versions(target: Target, inquiry: Inquiry) -> None:
    """Fix all other versions, so that the ends run, or else the oldest and newest release."""
    line, given = inquiry.line, inquiry.ends
    releases = [point for point in line if isinstance(point, Release)] or line
    span = given or [line[0], releases[-1]]
    fixed_versions.hold(target, span, lambda: narrowing.look_ahead(target, given))


def _search(target: Target, inquiry: Inquiry) -> list[DraftChange]:
    if quantity := inquiry.question.measure:
        return following.as_asked(target, inquiry, quantity)
    if inquiry.wants_every_change:
        return sweep.all_changes(target, inquiry)
    if inquiry.good and inquiry.bad:
        return _between(target, inquiry, inquiry.good, inquiry.bad)
    return from_one_end(target, inquiry)


def _between(target: Target, inquiry: Inquiry, good: Point, bad: Point) -> list[DraftChange]:
    seen = target.seen
    older, newer = inquiry.ends
    reworded = target.record(good).signature != target.record(bad).signature
    if reworded and target.judges_by_outcome and not seen.differ(good, bad):
        target.follow(criteria.ByOutcome())  # The wording is all there is to ask about.
    target.choose_criterion(good, bad)
    if changes := following.unasked(target, inquiry, good, bad):
        return changes
    states = blame.ends_differ(older, newer, seen)
    if states is None:
        _explain_sameness(target, inquiry.line)
        return []
    inquiry.lasting.update(states)
    return narrowing.narrow(target, older, newer, states)


def _explain_sameness(target: Target, line: list[Point]) -> None:
    """Note what both ends give, and what the user could try next."""
    seen, notes, probe = target.seen, target.notes, target.cell.probe
    older, newer = line[0], line[-1]
    state = clip(str(seen.state(older)), 200)
    notes.insert(0, f"Both ends give {state}; each was run {seen.runs(older)} times.")
    if not seen.state(older).passed:
        return
    if not (probe.has_rule or probe.audit):
        notes.append(
            "Nothing stable differs in what they print, nor clearly in time or memory. "
            "Try --fail-if or --measure, or add an assert."
        )
    elif probe.given.fail_if:
        output = target.store.output(target.record(newer), with_errors=False).strip()
        notes.append(f"--fail-if never matched. {newer} printed:\n{output[-600:]}")
    if target.project.tree:
        inside = firsts_of_minors(line)[1:-1]
        seen.begin("looking between the ends")
        seen.at_least(1, inside)
        if failing := ", ".join(str(point) for point in inside if seen.state(point).failed):
            notes.append(f"But between them, {failing} failed: add --all to see why.")


def _conclude(target: Target, inquiry: Inquiry, changes: list[DraftChange]) -> Draft:
    """Return the answer, with the changes worded and reduced, and its doubts noted."""
    seen, notes = target.seen, target.notes
    measured = [point for point in inquiry.line if point in target.records]
    judged = [point for point in measured if point in seen]
    held = fixed_versions.held(target, measured)
    usable = [point for point in judged if sweep.is_usable(seen, point)]
    if lacking := target.missing_everywhere(usable):
        return tested_nothing(lacking, held)
    right = _state_at(seen, inquiry.good)
    masking.mark(changes, inquiry.lasting, target.timeline.repository, right)
    _choose_verbs(target, inquiry, changes)
    for change in changes:
        if not inquiry.ends and reported.is_unmentioned(target, change):
            change.status = "inconclusive"
            change.notes.append("The report has neither output, so it may be about something else.")
        if inquiry.question.hunks and not change.hunks:
            hunks.reduce(target, change)
    if forced := [str(point) for point in measured if target.records[point][0].forced]:
        few = ", ".join(forced)
        named = few if len(forced) <= 3 else f"{len(forced)} versions, {forced[0]} to {forced[-1]}"
        notes.append(f"Installed beside packages that ask for other versions: {named}.")
    if seen.disagreed:
        notes.append("The probe is flaky: runs of one version disagreed.")
    if changes:
        return Draft(overall(changes), notes, changes, held)
    failing = [point for point in judged if seen.state(point).failed]
    shown = target.record(failing[-1]) if failing else None
    is_another = any(failing) and reported.mismatch(target, judged)
    tested = any(seen.state(point).testable for point in judged)
    is_unsettled = seen.disagreed or inquiry.undecided or is_another or not tested
    draft = Draft("inconclusive" if is_unsettled else "no-change", notes, held=held, shown=shown)
    draft.from_bad = bool(inquiry.question.good and inquiry.question.bad and inquiry.bad in failing)
    return draft


def _so_far(target: Target, inquiry: Inquiry) -> Draft:
    """Return what is already known, without running or resolving anything more."""
    seen, notes = target.seen, target.notes
    notes[:0] = ["Interrupted. This is what is known so far.", sweep.table(seen, inquiry.line)]
    if len(window := seen.window) > 1:
        count = len(window) - 1
        notes.append(f"A change lies after {window[0]}, up to {window[-1]}: one of {count}.")
    masking.mark(inquiry.found, inquiry.lasting, None, None)
    _choose_verbs(target, inquiry, inquiry.found)
    return Draft("inconclusive", notes, inquiry.found)


def _choose_verbs(target: Target, inquiry: Inquiry, changes: list[DraftChange]) -> None:
    """Reword the changes whose outcomes alone would suggest the wrong verb."""
    seen, question = target.seen, inquiry.question
    good, bad = _state_at(seen, inquiry.good), _state_at(seen, inquiry.bad)
    if not inquiry.ends and isinstance(target.criterion, criteria.ByPrintedOutput):
        for change in changes:  # Nobody has said which output is the right one.
            if all(run.outcome == "pass" for run in change.evidence):
                change.before, change.after = map(target.criterion.unlabelled, change.evidence)
    by_outcome = [change for change in changes if not change.measure]
    if not (by_outcome and question.labelled and bad and bad.passed and good != bad):
        return
    for change in by_outcome:
        # Only the user can say that an error is right, and only a pass is ever a fix.
        is_lost = question.good and change.before == good and change.after.passed
        change.verb = "broke" if is_lost else "changed"
    if not question.good:
        target.notes.append(f"The script passes on {inquiry.bad}. To be bad there, it must fail.")
    elif overall(changes) != "inconclusive":
        target.notes.append(
            f"{inquiry.good} fails and {inquiry.bad} does not, so the failure is taken to be what "
            "is right. If it is not, the ends are the other way round."
        )


def _state_at(seen: Observations, end: Point | None) -> State | None:
    return seen.state(end) if end and end in seen else None
