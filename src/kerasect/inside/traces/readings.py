"""What a trace holds of one array, and whether two such readings agree."""

from __future__ import annotations

import array
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Optional

WIDTH = 16
"""How many sums stand for an array. One with no more elements than this is kept as it is."""
TOLERANCE = 0.005
"""The share of a value's size by which it may always differ."""
MARGIN = 5
"""How many times the measured rounding noise a value may differ by, on top of that."""
_UNLIKELY = 1e-3

ReadingKind = Literal[
    "start",
    "input",
    "output",
    "gradient",
    "update",
    "statistics",
    "weight",
    "optimizer",
    "log",
    "prediction",
]
Quantity = Literal["value", "size", "length", "shape"]
"""What is shown of an array: one element, its norm, or how it is laid out."""
# What float32 cannot resolve: a share of the values' level, and an amount.
_RESOLUTION: dict[ReadingKind, tuple[float, float]] = {
    "update": (3e-7, 1e-12),
    "statistics": (3e-7, 1e-7),
    "gradient": (0, 1e-7),
    "optimizer": (0, 1e-9),
}


@dataclass
class Reading:
    """A sketch of one array, as `training/sketches.py` makes it."""

    kind: ReadingKind
    key: str
    """What it is matched by in another trace."""
    count: int
    numbers: bytes
    name: str = ""
    layer: Optional[str] = None  # noqa: UP045 msgspec evaluates it.
    shape: str = ""
    """Set for a result that the script is given, unless that is one number."""

    def __post_init__(self) -> None:
        # `size` is the array's norm, and `level` that of the weights under an update. `spread` is
        # the largest difference between the replicas' copies.
        numbers: list[float] = array.array("f", self.numbers).tolist()
        self.size, self.level, self.spread, *self.sums = numbers

    @property
    def has_diverged(self) -> bool:
        """Whether the replicas' copies of it differ."""
        return self.spread > 1e-6 * max(1, self.level / math.sqrt(self.count or 1))


@dataclass(frozen=True)
class Pair:
    """One value on both sides. A side on which a weight did not move has no reading."""

    right: Reading | None
    seen: Reading | None
    noise: float
    tolerance: float
    turning: float = 0
    """For an update, the share of its size by which rounding may turn it, without resizing it."""

    @property
    def either(self) -> Reading:
        """The reading that names it."""
        return self.seen or self.right  # type: ignore[return-value]

    @property
    def size(self) -> float:
        """The larger size of the two."""
        return max(each.size for each in (self.right, self.seen) if each)

    @property
    def distance(self) -> float:
        """About how far apart the two arrays are."""
        return _distance(self.right, self.seen)

    @property
    def allowance(self) -> float:
        """How far apart the two may be."""
        share, amount = _RESOLUTION.get(self.either.kind, (0, 1e-6))
        rounding = share * self.either.level + amount + MARGIN * self.noise
        return self.tolerance * self.size + rounding

    @property
    def is_spoilt(self) -> bool:
        """Whether a weight has become NaN on the other side alone, which nothing excuses."""
        is_weight = self.either.kind in ("update", "statistics")
        return is_weight and bool(self.seen and math.isnan(self.seen.size)) and self.excess > 1

    @property
    def excess(self) -> float:
        """The distance in allowances. What is NaN on the right side cannot be judged."""
        if (self.right and not math.isfinite(self.right.size)) or math.isinf(self.noise):
            return 0
        distance = self.distance
        if self.right and self.seen and distance < self.turning * self.size:
            distance = abs(self.right.size - self.seen.size)
        return distance / self.allowance if math.isfinite(distance) else math.inf

    def numbers(self, longest: int = 1) -> tuple[Any, Any, Quantity]:
        """Return what to show of the right side and of the other, and which quantity that is.

        Of arrays with up to `longest` elements, that is the element in which they differ most.
        """
        right, seen = self.right, self.seen
        if right and seen and right.count != seen.count:
            return right.count, seen.count, "length"
        if right and seen and right.shape != seen.shape:
            return right.shape, seen.shape, "shape"
        if self.either.count > longest:
            return right.size if right else 0, seen.size if seen else 0, "size"
        sides = (each.sums if each else [0.0] * longest for each in (right, seen))
        one, other = max(zip(*sides), key=lambda both: _gap(*both))
        return one, other, "value"

    def in_words(self, on_right: str, longest: int = 1) -> str:
        """Return how they differ, as in "is 2, and 1 on one replica"."""
        one, other, quantity = self.numbers(longest)
        verb = "is" if quantity == "value" else f"has {quantity}"
        style = "" if quantity == "shape" else ".6g"
        words = f"{verb} {other:{style}}, and {one:{style}} {on_right}"
        if quantity == "size" and math.isfinite(self.distance):
            words += f"; they are {self.distance / self.size:.0%} apart"
        return words


def paired(
    right: Sequence[Reading],
    seen: Sequence[Reading],
    controls: Sequence[Sequence[Reading]] = (),
    tolerance: float = TOLERANCE,
) -> list[Pair]:
    """Match the readings of two sides. Each of `controls` is `right` again, rounded otherwise."""
    ours, theirs, *others = (
        {(reading.kind, reading.key): reading for reading in each}
        for each in (right, seen, *controls)
    )
    pairs = []
    for name in theirs | ours:
        one, other = ours.get(name), theirs.get(name)
        if (one and other) or name[0] in ("update", "statistics"):
            distances = [_distance(one, control.get(name)) for control in others]
            noise = max(distances, default=0) if all(map(math.isfinite, distances)) else math.inf
            pairs.append(Pair(one, other, 0 if name[0] in ("start", "input") else noise, tolerance))
    gradients = {pair.either.key: pair for pair in pairs if pair.either.kind == "gradient"}
    return [_with_turning(pair, gradients.get(pair.either.key)) for pair in pairs]


def _with_turning(pair: Pair, gradient: Pair | None) -> Pair:
    """Adam takes a whole step the other way where rounding flips the sign of a tiny gradient.

    That is too rare for a control run to be sure of showing it, so it is reckoned from how
    closely the two gradients agree.
    """
    if pair.either.kind != "update" or not (gradient and gradient.size and gradient.excess <= 1):
        return pair
    flipped, count = gradient.distance / gradient.size, pair.either.count
    if flipped * count < _UNLIKELY:
        return pair
    return replace(pair, turning=2 * math.sqrt(MARGIN * flipped + 2 / count))


def _distance(one: Reading | None, other: Reading | None) -> float:
    if one is None or other is None:
        return sum(each.size for each in (one, other) if each)
    if (one.count, one.shape) != (other.count, other.shape):
        return math.inf
    return max(math.dist(one.sums, other.sums), abs(one.size - other.size))


def _gap(one: float, other: float) -> float:
    return math.inf if math.isnan(other) else abs(one - other)
