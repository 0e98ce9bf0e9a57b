"""Finding where two traces of one training first part. Nothing is run or read here."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from .differences import Difference, DifferenceKind
from .readings import MARGIN, TOLERANCE, WIDTH, Pair, ReadingKind, paired
from .snapshots import Snapshot

_TOO_NOISY = 0.5
_BFLOAT16_TOLERANCE = 0.03
"""It keeps 8 bits. Sums round that coarsely also where a control run has no weight to move."""
_OF_ONE_SHARE = re.compile(r"moving_variance|(moving|renorm)_stddev|gradient_accumulator")
"""The variables in which each replica rightly holds something of its own share."""
_WORDS: dict[ReadingKind, tuple[DifferenceKind, str]] = {
    "output": ("output", "the output of"),
    "gradient": ("gradient", "the gradient of"),
    "update": ("weight", "the update of"),
    "statistics": ("weight", "the update of the moving statistics"),
    "weight": ("weight", "the weight"),
    "optimizer": ("optimizer", "the optimizer's"),
    "log": ("log", "the logged"),
    "prediction": ("prediction", "the result of"),
}
Trace = Sequence[Snapshot]


@dataclass
class Comparison:
    """How far two traces could be compared, and what first differed."""

    steps: int = 0
    """How many training steps were compared."""
    differences: list[Difference] = field(default_factory=list)
    excess: float = 0
    """How many times its allowance the clearest difference between the sides is."""
    compared: list[Snapshot] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_whole: bool = True
    """Whether some steps of every training in the traces were compared."""


def compare(
    right: Trace,
    seen: Trace,
    controls: Sequence[Trace],
    on_right: str,
    tolerance: float = TOLERANCE,
) -> Comparison:
    """Compare `seen` with `right`, which `on_right` names, as in "on one replica".

    Each of `controls` is `right` again, with its weights moved by a few rounding errors. Beyond
    that noise, a value may differ by `tolerance` times its size.
    """
    result = Comparison()
    layers = {name: facts for each in (*right, *seen) for name, facts in each.layers.items()}
    skipped: dict[int, str] = {}
    told: set[str] = set()
    parted: set[str] = set()
    """The optimizers' variables, if a step that was not compared has left them unequal."""
    shared: list[Difference] = []
    for at, (ours, theirs) in enumerate(zip(right, seen)):
        if {"raised", "stopped"} & {ours.moment, theirs.moment}:
            continue
        if (ours.call, ours.at, ours.moment) != (theirs.call, theirs.at, theirs.moment):
            result.notes.append(f"The two runs took different courses at {theirs.at}.")
            result.is_whole = False
            break
        pairs = _pairs(ours, theirs, [each[at] for each in controls if at < len(each)], tolerance)
        pairs = [p for p in pairs if not (p.either.kind == "optimizer" and p.either.key in parted)]
        if parted and (theirs.moment, theirs.step) == ("step", 1) and not _starts_afresh(pairs):
            skipped[theirs.fit] = "its optimizer goes on from steps that could not be compared"
        result.differences = [*_diverged(theirs), *_unmatched(ours, theirs, on_right)]
        # Both sides go on with equal draws, so this need not hide what comes later.
        shared = shared or list(_shared_draws(ours, theirs, layers))
        if reason := skipped.get(theirs.fit) or _obstacle(ours, theirs, pairs):
            if reason not in told:
                result.notes.append(f"{_title(theirs)} was not compared in full: {reason}.")
            told.add(reason)
            if theirs.moment == "step":  # Its optimizer and its metrics now rightly differ.
                skipped[theirs.fit] = reason
                parted |= _unequal_state(pairs)
            if not _other_inputs(pairs):
                spoilt = [pair for pair in pairs if pair.is_spoilt]
                result.differences += _differences(theirs, spoilt, layers, on_right)
        else:
            result.compared.append(theirs)
            result.steps += theirs.moment == "step"
            if (excess := _excess(pairs)) > 1:
                result.excess = excess
                result.differences[:0] = _differences(theirs, pairs, layers, on_right)
        if result.differences:
            break
    result.differences += shared
    compared = {each.fit for each in result.compared if each.moment == "step"}
    result.is_whole &= compared >= skipped.keys()
    return result


def _title(snapshot: Snapshot) -> str:
    return f"The {snapshot.call} at {snapshot.at}".removesuffix(" at ")


def _pairs(
    ours: Snapshot, theirs: Snapshot, controls: Sequence[Snapshot], tolerance: float
) -> list[Pair]:
    if any("bfloat16" in word for word in ours.uses):
        tolerance = _BFLOAT16_TOLERANCE
    pairs = paired(ours.readings, theirs.readings, [each.readings for each in controls], tolerance)
    is_split = len(theirs.shares) != len(ours.shares)
    return [pair for pair in pairs if not (is_split and _OF_ONE_SHARE.search(pair.either.name))]


def _unequal_state(pairs: Sequence[Pair]) -> set[str]:
    state = [pair for pair in pairs if pair.either.kind == "optimizer"]
    return {pair.either.key for pair in state} if _excess(state) > 1 else set()


def _starts_afresh(pairs: Sequence[Pair]) -> bool:
    """Whether some optimizer has just counted its first step."""
    return any("iteration" in pair.either.name and pair.either.sums == [1] for pair in pairs)


def _other_inputs(pairs: Sequence[Pair]) -> str | None:
    for pair in pairs:
        if pair.either.kind == "start" and pair.excess > 1:
            return f"{pair.either.name} started from other values; seed whatever draws it"
        if pair.either.kind == "input" and pair.excess > 1:
            return "the two runs were given different data; seed whatever draws it"
    return None


def _obstacle(ours: Snapshot, theirs: Snapshot, pairs: Sequence[Pair]) -> str | None:
    """Why the two sides may rightly differ here, if they may."""
    if reason := _other_inputs(pairs):
        return reason
    if sum(ours.shares) != sum(theirs.shares):
        return f"one run was given {sum(ours.shares)} rows, and the other {sum(theirs.shares)}"
    if theirs.moment == "step" and ours.replicas != theirs.replicas and len({*theirs.shares}) > 1:
        return f"batch {theirs.step} does not split evenly, which weights its rows unequally"
    if theirs.moment == "trained" and not all(math.isfinite(each.size) for each in ours.readings):
        return "some of the right values are not finite"
    updates = [pair for pair in pairs if pair.either.kind == "update"]
    if updates and not any(pair.excess > 1 or _is_telling(pair) for pair in updates):
        return "rounding alone changes its updates too much, or makes them NaN"
    return next(iter(theirs.obstacles or ours.obstacles), None)


def _is_telling(pair: Pair) -> bool:
    return math.isfinite(pair.size) and MARGIN * pair.noise < _TOO_NOISY * pair.size


def _excess(pairs: Sequence[Pair]) -> float:
    """Outputs and gradients only show where a difference begins: an optimizer may undo theirs."""
    deciding = (pair for pair in pairs if pair.either.kind not in ("output", "gradient"))
    return max((pair.excess for pair in deciding), default=0)


def _diverged(snapshot: Snapshot) -> Iterator[Difference]:
    """The replicas must agree with each other, whatever else cannot be compared."""
    for each in snapshot.readings:
        if each.has_diverged:
            yield _at(
                snapshot,
                kind="copies",
                name=each.name,
                layer=each.layer,
                difference=_for_json(each.spread),
                text=f"the replicas' copies of {each.name} differ by {each.spread:.4g}",
            )


def _unmatched(ours: Snapshot, theirs: Snapshot, on_right: str) -> Iterator[Difference]:
    """After a whole training, a log or a variable that only one side has is a difference."""
    if theirs.moment != "trained":
        return
    right, seen = ({(each.kind, each.key) for each in side.readings} for side in (ours, theirs))
    for each in (*ours.readings, *theirs.readings):
        if (each.kind, each.key) in right ^ seen:
            kind, words = _WORDS[each.kind]
            how = "exists only" if (each.kind, each.key) in right else "is missing"
            text = f"{words} {each.name} {how} {on_right}"
            yield _at(theirs, kind=kind, name=each.name, text=text)


def _shared_draws(
    ours: Snapshot, theirs: Snapshot, layers: dict[str, tuple[str, str]]
) -> Iterator[Difference]:
    if ours.shared_draws or theirs.call.endswith("_on_batch"):  # There all get the same rows.
        return
    for name in theirs.shared_draws[:1]:
        layer_class, line = layers.get(name, (None, None))
        yield _at(
            theirs,
            kind="draws",
            name=name,
            layer=name,
            layer_class=layer_class,
            line=line or None,
            text=f"the replicas draw the same random numbers in {name}, each for other rows",
        )


def _differences(
    snapshot: Snapshot,
    pairs: Sequence[Pair],
    layers: dict[str, tuple[str, str]],
    on_right: str,
) -> Iterator[Difference]:
    """In the order in which a step computes them."""
    wrong: dict[ReadingKind, list[Pair]] = {kind: [] for kind in _WORDS}
    for pair in pairs:
        if pair.excess > 1:
            wrong[pair.either.kind].append(pair)
    weights = {pair.either.key: pair.either for pair in pairs if pair.either.kind == "update"}
    loss = [pair for pair in wrong["log"] if pair.either.name == "loss"]
    gradients = [pair for pair in wrong["gradient"] if pair.either.key in weights]
    logs = [pair for pair in wrong["log"] if pair not in loss]
    moved = [*wrong["update"], *wrong["statistics"], *wrong["weight"], *wrong["optimizer"]]
    # One element of an update says little, but one of a small trained weight can be checked.
    longest = WIDTH if snapshot.moment == "trained" else 1
    for pair in (*wrong["output"][:1], *loss, *gradients[-1:], *moved, *logs, *wrong["prediction"]):
        named = weights[pair.either.key] if pair.either.kind == "gradient" else pair.either
        kind, words = _WORDS[pair.either.kind]
        one, several, quantity = pair.numbers(longest)
        layer_class, line = layers.get(named.layer or "", (None, None))
        yield _at(
            snapshot,
            kind=kind,
            name=named.name,
            layer=named.layer,
            layer_class=layer_class,
            line=line or None,
            text=f"{words} {named.name} {pair.in_words(on_right, longest)}",
            quantity=quantity,
            one=_for_json(one),
            several=_for_json(several),
            difference=None if quantity == "shape" else _for_json(abs(one - several)),
        )


def _at(snapshot: Snapshot, **facts: Any) -> Difference:
    return Difference(snapshot.fit, snapshot.step, snapshot.call, snapshot.at, **facts)


def _for_json(value: float | str) -> float | str:
    is_plain = isinstance(value, str) or math.isfinite(value)
    return value if is_plain else str(value).replace("nan", "NaN")
