"""A few numbers that stand for a whole array.

Each element is added, with a fixed random sign, to one of 16 sums. Two arrays are about as far
apart as their sums are, so a change in any element shows. Up to 16 elements are kept as they are.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..traces.readings import WIDTH, Reading, ReadingKind

CHUNK = 2**18
_RANDOM = np.random.RandomState(0)
_SIGNS = _RANDOM.choice([-1.0, 1.0], CHUNK + 1000)
_SIGNS[:WIDTH] = 1


class Sketch:
    """The sums of an array that is added chunk by chunk."""

    def __init__(self) -> None:
        self.count = 0
        self.squares = 0.0
        self._sums = np.zeros(WIDTH)

    def add(self, values: Any) -> Sketch:
        """Append the elements of an array, and return this sketch."""
        flat = np.ravel(values)
        for start in range(0, flat.size, CHUNK):
            chunk = flat[start : start + CHUNK].astype("float64")
            shift = self.count // CHUNK % 1000  # Equal chunks must not get equal signs.
            signed = np.pad(chunk * _SIGNS[shift : shift + chunk.size], (0, -chunk.size % WIDTH))
            self._sums += signed.reshape(-1, WIDTH).sum(0)
            self.squares += float(np.square(chunk).sum())
            self.count += chunk.size
        return self

    def reading(
        self,
        kind: ReadingKind,
        key: str,
        level: float = 0,
        spread: float = 0,
        **names: Any,
    ) -> Reading:
        """Return the sketch as a reading. `level` defaults to its own size."""
        size = self.squares**0.5
        numbers = np.array([size, level or size, spread, *self._sums[: self.count]], "float32")
        return Reading(kind, key, self.count, numbers.tobytes(), **names)


def of_values(kind: ReadingKind, values: Any, name: str = "") -> Iterator[Reading]:
    """Yield a reading of a result, or of each one in nested dicts."""
    if isinstance(values, Mapping):
        for key, value in values.items():
            yield from of_values(kind, value, f"{name} {key}".strip())
    elif values is not None:
        with contextlib.suppress(TypeError, ValueError):  # Not every output is a number.
            on_host = values.detach().cpu().double() if hasattr(values, "detach") else values
            array = np.asarray(on_host, "float64")
            shape = "" if array.size == 1 else str(array.shape)
            yield Sketch().add(array).reading(kind, name, name=name, shape=shape)
