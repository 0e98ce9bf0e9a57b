"""What the recorder needs of a backend. As it stands, it serves one that computes eagerly."""

from __future__ import annotations

import contextlib
import importlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..patches import replace
from .sketches import CHUNK

if TYPE_CHECKING:
    from .following import Follower


@dataclass
class Seen:
    """What a run has used, has had made alike, or holds that cannot be compared."""

    uses: set[str] = field(default_factory=set)
    neutralised: set[str] = field(default_factory=set)
    obstacles: set[str] = field(default_factory=set)
    share_sizes: set[int | None] = field(default_factory=set)
    """How many rows a replica gets, as far as that is known while a step is traced."""
    in_step: int = 0
    replicas: int = 1


class Backend:
    """Reads values out of a running step, and gives a script its replicas."""

    splits_batches = False
    """Whether each replica computes on its own share, as if that were the batch."""

    def __init__(self, keras: Any, seen: Seen) -> None:
        self._keras, self._seen = keras, seen
        self._wrapped: set[type] = set()

    def install(self, follower: Follower) -> None:
        """Prepare the backend, before the script uses it."""
        self._follower = follower

    def hurry(self) -> None:
        """Spare the optimising that costs more than it gains for two steps of a tiny model."""

    def give_replicas(self) -> None:
        """Spread a script that has no strategy over the devices."""

    def begin(self, model: Any) -> None:
        """Watch the batches that a model is about to get."""
        if type(model) not in self._wrapped:
            self._wrapped.add(type(model))
            for name in ("train_step", "test_step", "predict_step"):
                replace(type(model), name, self._step)

    def settle(self, model: Any) -> None:
        """Wait until a step's values have all arrived, and its weights are in their variables."""

    def tap(self, tensor: Any, keep: Callable[[Any], None]) -> None:
        """Have `keep` called with the values of a tensor, whenever they are computed."""
        if self.is_plain(tensor) and tensor.device.type != "meta":
            keep(tensor.detach().cpu().float().numpy())

    def tap_replica(self, tensor: Any, keep: Callable[[int, Any], None]) -> None:
        """Like `tap`, with the replica's number first. It is needed only if batches are split."""

    def is_plain(self, tensor: Any) -> bool:
        """Whether this is a dense tensor of numbers."""
        return bool(self._keras.ops.is_tensor(tensor))

    def is_readable(self, variable: Any) -> bool:
        """Whether a variable holds real numbers now."""
        has_values = getattr(variable, "_value", variable) is not None
        return has_values and "float" in str(variable.dtype) and math.prod(variable.shape) > 0

    def read(self, variable: Any) -> Any:
        """A variable's values, as an array."""
        return np.asarray(variable.numpy())

    def write(self, variable: Any, values: Any) -> None:
        """Give a variable these values."""
        variable.assign(values)

    def copies(self, variable: Any) -> list[Any]:
        """Each replica's own values of a variable, if they are meant to be equal."""
        raise NotImplementedError

    def spread(self, variable: Any) -> float:
        """The largest difference between the replicas' copies of a variable."""
        copies = [np.ravel(each) for each in self.copies(variable)]
        gaps = [
            np.abs(other[at : at + CHUNK].astype("float64") - copies[0][at : at + CHUNK]).max()
            for other in copies[1:]
            for at in range(0, other.size, CHUNK)
        ]
        return float(np.max(gaps, initial=0))

    def constant(self, values: Any) -> Any:
        """A tensor of these values."""
        return self._keras.ops.convert_to_tensor(values)

    def cast(self, tensor: Any, dtype: Any) -> Any:
        """A tensor in another type."""
        return self._keras.ops.cast(tensor, dtype)

    def shape(self, tensor: Any) -> Any:
        """A tensor's shape, as `rows` takes it."""
        return tensor.shape

    def rows(self, row: Any, shape: Any) -> Any:
        """A tensor of this shape, in which the row is repeated along the last axis."""
        last = np.resize(row, shape[-1]) if len(shape) > 1 else row[0]
        return self._keras.ops.broadcast_to(self.constant(last), tuple(shape))

    def is_tracing(self) -> bool:
        """Whether a graph is being built outside a step, as for a dataset."""
        return False

    def is_between_steps(self) -> bool:
        """Whether no function of a step is running or being traced."""
        return not self._seen.in_step

    @contextlib.contextmanager
    def in_step(self) -> Iterator[None]:
        """Mark the code that computes or traces a step."""
        self._seen.in_step += 1
        try:
            yield
        finally:
            self._seen.in_step -= 1

    def _step(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        if not self._seen.in_step:
            self._follower.recorder.flow.note_batch([self._keras.tree.flatten(arguments[-1:])])
        with self.in_step():
            return original(*arguments, **keywords)


def named(name: str, keras: Any, seen: Seen) -> Backend:
    """Return the `Backend` of this name. Only its own module is imported."""
    kind: type[Backend] = importlib.import_module(f".on_{name}", __package__).BACKEND
    return kind(keras, seen)
