"""The weights of a script's models: how a step has moved them, and putting them back."""

from __future__ import annotations

import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..traces.readings import Reading, ReadingKind
from .backend import Backend
from .sketches import CHUNK, Sketch

# Enough to move a value to one of its next few neighbours, in the type that a layer computes in.
_ROUNDING = {"float16": 1e-3, "bfloat16": 8e-3}
# In float32 it is well above what replicas round differently. So if they send a ReLU to its other
# side, which moves a gradient by far more than rounding, one of two opposite control runs does too.
_USUAL_ROUNDING = 4e-6


@dataclass
class _Weight:
    """One variable. Its key is the same on every Keras: its shape, and its place among those."""

    variable: weakref.ref[Any]
    key: str
    name: str
    layer: str | None
    rounding: float
    offset: int | None = None
    """Where its values before the step lie in the file."""


class Weights:
    """Keeps the values from before a step in a file, so that no second model is in memory."""

    def __init__(self, backend: Backend, jitter: int) -> None:
        self._backend, self._seed = backend, jitter
        self._sign = -1 if jitter < 0 else 1
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 It lasts as long as the process.
        self.start()

    def start(self) -> None:
        """Begin with no weight known."""
        self._jitter = np.random.default_rng(abs(self._seed)) if self._seed else None
        self._known: dict[int, _Weight] = {}
        self._shapes: Counter[str] = Counter()
        self._file.truncate(0)

    def follow(self, variable: Any, layer: Any = None) -> str:
        """Add a variable, if it is new, and return its key."""
        known = self._known.get(id(variable))
        if known is None or known.variable() is not variable:
            shape = "x".join(map(str, variable.shape))
            self._shapes[shape] += 1
            name = str(getattr(variable, "path", variable.name)).removesuffix(":0")
            known = self._known[id(variable)] = _Weight(
                weakref.ref(variable),
                f"{shape}#{self._shapes[shape]}",
                name,
                None if layer is None else layer.name,
                _ROUNDING.get(getattr(layer, "compute_dtype", ""), _USUAL_ROUNDING),
            )
        return known.key

    def forget(self) -> None:
        """The script has control again, and may change any weight."""
        self._file.truncate(0)
        for weight in self._known.values():
            weight.offset = None

    def keep(self) -> list[Reading]:
        """Store each weight that is not stored yet, and return the readings of those."""
        readings = []
        for weight, variable in self._alive():
            if weight.offset is not None:
                continue
            values = self._backend.read(variable)
            if not values.size:  # One that is made in a graph gets its values after the tracing.
                continue
            if self._jitter:
                values = self.jittered(variable, values)
                self._backend.write(variable, values)
            weight.offset = self._file.seek(0, 2)
            self._file.write(np.ascontiguousarray(values).ravel().view("uint8").data)
            readings.append(Sketch().add(values).reading("start", weight.key, name=weight.name))
        return readings

    def jittered(self, variable: Any, values: Any) -> Any:
        """Return a variable's values, which a control run moves by a small error."""
        if not self._jitter:
            return values
        self.follow(variable)
        noise = self._sign * self._jitter.standard_normal(values.shape, "float32")
        return (values + values * self._known[id(variable)].rounding * noise).astype(values.dtype)

    def take_back(self) -> list[Reading]:
        """Return a reading of each stored weight's update, and undo the update."""
        readings = []
        for weight, variable in self._alive():
            if weight.offset is None:
                continue
            values, update, level = self._backend.read(variable), Sketch(), 0.0
            spread = self._backend.spread(variable)
            before = np.empty_like(values, order="C")
            self._file.seek(weight.offset)
            self._file.readinto(before.reshape(-1).view("uint8").data)
            for start in range(0, values.size, CHUNK):
                old, new = (each.ravel()[start : start + CHUNK] for each in (before, values))
                update.add(new.astype("float64") - old)
                level += float(np.square(old[new != old], dtype="float64").sum())
            if update.squares or spread:
                facts = {"name": weight.name, "layer": weight.layer, "level": level**0.5}
                kind: ReadingKind = "statistics" if "moving_" in weight.name else "update"
                readings.append(
                    update.reading(kind, weight.key, spread=spread, **facts),
                )
                self._backend.write(variable, before)
        return readings

    def _alive(self) -> Iterator[tuple[_Weight, Any]]:
        for weight in list(self._known.values()):
            variable = weight.variable()
            if variable is not None and self._backend.is_readable(variable):
                yield weight, variable
