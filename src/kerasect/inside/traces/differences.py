"""What is told of a value that differs between two traces."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .readings import Quantity

DifferenceKind = Literal[
    "output", "gradient", "weight", "optimizer", "log", "prediction", "copies", "draws", "raises"
]


@dataclass(frozen=True)
class Difference:
    """Something that is not the same on the two sides of a comparison."""

    fit: int
    """Which of the script's trainings it is in or follows, from 1."""
    step: int
    call: str
    at: str | None
    """With `call`, the model's method and the line that calls it."""
    kind: DifferenceKind
    name: str
    text: str
    layer: str | None = None
    layer_class: str | None = None
    line: str | None = None
    """The line that made the layer."""
    quantity: Quantity | None = None
    """What `one` and `several` tell of the array."""
    one: float | str | None = None
    """The reference's number. NaN is text, since JSON has no number for it."""
    several: float | str | None = None
    difference: float | str | None = None
