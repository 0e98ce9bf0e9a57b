"""`kerasect explore`: prints the faults that drawn trainings show."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from kerasect.api.explore import explore
from kerasect.api.requests import ExploreRequest
from kerasect.cli import terminal
from kerasect.model.answers import Exploration, Finding
from kerasect.model.outcomes import DEVICE_KINDS
from kerasect.text import clip, counted


def main(json: bool = False, **options: object) -> int:
    """Print the answer. Return 0 if models were compared, and none went wrong."""
    with terminal.Reporter() as progress:
        answer = explore(ExploreRequest.of({**options, "confirm": terminal.confirm}), progress)
    if json:
        terminal.out_json(answer.as_dict(), indent=1)
    else:
        findings = map(_finding, [*answer.findings, *answer.unconfirmed])
        parts = ([_headline(answer)], *findings, _coverage(answer))
        terminal.out("\n\n".join(map("\n".join, parts)))
    return int(bool(answer.findings or answer.unconfirmed) or not answer.compared)


def _headline(answer: Exploration) -> str:
    new = sum(not each.known for each in answer.findings)
    count = (
        f"{counted(len(answer.findings), 'finding')}, {new} new,"
        if answer.findings
        else "No finding"
    )
    sides = f"against {answer.against}" if answer.against else f"on {answer.replicas} replicas"
    return f"{count} in {counted(answer.models, 'model')}: {answer.versions}, {sides}."


def _finding(finding: Finding) -> Iterator[str]:
    label = "known" if finding.known else "new" if finding.script else "unconfirmed"
    yield f"{label}: {finding.title or ' with '.join(finding.parts) or 'any training'}"
    needs = [" and ".join(parts) for parts in (finding.parts, *finding.also)]
    if finding.parts and (finding.known or finding.also):
        yield f"  It needs {', or '.join(needs)}."
    yield f"  {clip(finding.difference.text[0].upper() + finding.difference.text[1:], 200)}."
    if finding.third:
        yield f"  {finding.third}"
    yield f"  {finding.script or 'No short script shows it, so it may be a false alarm.'}"


def _coverage(answer: Exploration) -> Iterator[str]:
    (classes, public), (features, offered) = answer.classes, answer.features
    yield (
        f"{answer.compared} models were compared, on {DEVICE_KINDS[answer.devices]}. They used "
        f"{classes} of {public} public classes, and {features} of the {offered} classes, option "
        "values and ways to call Keras that can be drawn."
    )
    if lost := answer.models - answer.compared:
        yield f"{counted(lost, 'model')} could not be compared; --json says why."
    if answer.unbuilt:
        names = textwrap.shorten(", ".join(answer.unbuilt), 150, placeholder=" ...")
        yield f"{len(answer.unbuilt)} classes were left out or could not be built: {names}"
    if kinds := [kind for kind in answer.ignored if kind != "draws"]:
        words = " and ".join(kinds)
        yield f"Every training is wrong in its {words} values, which hides other faults in them."
