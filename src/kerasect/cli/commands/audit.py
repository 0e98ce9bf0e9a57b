"""`kerasect audit`: prints where a script's training first differs between two sides."""

from __future__ import annotations

from collections.abc import Iterator

from kerasect.api.audit import audit
from kerasect.api.requests import AuditRequest
from kerasect.cli import terminal
from kerasect.model.answers import Audit
from kerasect.model.outcomes import DEVICE_KINDS
from kerasect.text import counted

_SHOWN = 4


def main(json: bool = False, **options: object) -> int:
    """Print the answer. Return 0 if the training is the same."""
    with terminal.Reporter() as progress:
        answer = audit(AuditRequest.of({**options, "confirm": terminal.confirm}), progress)
    if json:
        terminal.out_json(answer.as_dict(), indent=1)
    else:
        parts = (_verdict(answer), _causes(answer), _the_rest(answer))
        terminal.out("\n\n".join(filter(None, map("\n".join, parts))))
    return int(answer.status != "same")


def _verdict(answer: Audit) -> Iterator[str]:
    this = answer.versions if answer.against else f"{answer.replicas} replicas"
    other = answer.against or "one"
    if answer.status == "same":
        yield f"same: for {counted(answer.steps, 'step')}, {this} trained as {other} did."
    elif answer.status == "inconclusive":
        yield f"inconclusive: {this} could not be compared with {other}."
    else:
        first = answer.differences[0]
        trains = first.call in ("fit", "train_on_batch", "loop")
        step = f"at step {first.step} of" if trains else "in"
        where = f" at {first.at}" if first.at else ""
        yield f"differs: {step} the {first.call}{where}, on {this},"
        yield from (f"  {each.text}" for each in answer.differences[:_SHOWN])
        if made := next((each for each in answer.differences if each.line), None):
            yield f"The layer {made.layer} ({made.layer_class}) is made at {made.line}."


def _causes(answer: Audit) -> Iterator[str]:
    if len(answer.faults) > 1:
        yield "Several known causes fit, and perhaps not all of them are at work."
    for fault in answer.faults:
        whose = f" of {fault['side']}" if answer.against else ""
        kind = "Changed on purpose" if fault["on_purpose"] else f"Known fault{whose}"
        unmeasured = "" if fault["measured"] else " (not measured on this version)"
        yield f"{kind}: {fault['title']}{unmeasured}."
        yield f"  {fault['effect']}"
        yield f"  Way round: {fault['way_round']}"
    if answer.command:
        yield f"No known cause matches. This finds the commit:\n  {answer.command}"
    elif answer.differences and not answer.faults:
        yield "No known cause matches."
        if not answer.against and answer.differences[0].kind == "raises":
            yield "Check that every batch splits evenly over the replicas."
        elif not answer.against:
            yield "In a step of your own, divide a loss that is a mean by num_replicas_in_sync."


def _the_rest(answer: Audit) -> Iterator[str]:
    if answer.compared:
        yield f"Compared: {', '.join(answer.compared)}."
    yield from answer.notes
    if answer.traceback:
        yield "It failed at:"
        yield from (f"  {line}" for line in answer.traceback)
    if answer.neutralised:
        yield f"Made alike in both runs: {', '.join(answer.neutralised)}."
    yield f"Run with {answer.versions}, on {DEVICE_KINDS[answer.devices]}."
