"""Reading the values of a training, and handing them on as snapshots."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..traces.readings import Reading, ReadingKind
from ..traces.snapshots import Moment, Snapshot
from . import sketches
from .backend import Seen, named
from .draws import Draws
from .steps import Flow
from .weights import Weights


@dataclass
class Call:
    """One call of a script's to Keras, or one loop of its own."""

    what: str
    at: str = ""
    model: Any = None
    is_recorded: bool = True
    fit: int = 1
    """The number of the latest training that has begun, from 1."""
    steps: int = 0


class Recorder:
    """Takes a snapshot when it is told that a step, a call or a whole training has ended.

    By itself it changes nothing in Keras. A `Follower` installs the parts that see inside a step.
    """

    def __init__(
        self,
        keras: Any,
        backend: str,
        keep: Callable[[Snapshot], None],
        jitter: int = 0,
    ) -> None:
        self._keep = keep
        self.seen = Seen()
        self.backend = named(backend, keras, self.seen)
        self.weights = Weights(self.backend, jitter)
        self.flow = Flow(keras, self.backend, self.weights, self.seen)
        self.draws = Draws(keras, self.backend, self.seen)
        self.starts: list[Reading] = []
        """The weights that the coming snapshot's step has started from."""

    def forget(self) -> None:
        """Begin again with nothing seen."""
        vars(self.seen).update(vars(Seen()))
        for part in (self.weights, self.flow, self.draws):
            part.start()
        self.starts.clear()

    def keep_weights(self) -> None:
        """Store the weights that the coming step is to start from."""
        self.starts += self.weights.keep()

    def step(self, call: Call, logs: Mapping[str, Any], optimizers: Iterable[Any]) -> None:
        """Record a step with the state of these optimizers, and undo its updates."""
        readings = [*sketches.of_values("log", logs), *self.weights.take_back()]
        self.take(call, "step", [*readings, *self._state_of(optimizers)])

    def result(self, call: Call, result: Any) -> None:
        """Record what a call that does not train has returned."""
        if call.what.startswith("predict"):
            readings = sketches.of_values("prediction", dict(enumerate(_leaves(result))), call.what)
        else:
            readings = sketches.of_values("log", logs_in(result, call.model), call.what)
        self.take(call, "result", [*readings])

    def training(self, model: Any, logs: Any, predictions: Any) -> None:
        """Record what a whole training has left."""
        readings = [
            *self._variables("weight", model.weights),
            *self._state_of([model.optimizer]),
            *sketches.of_values("log", logs),
            *sketches.of_values("prediction", predictions),
        ]
        self.take(Call("training"), "trained", readings)

    def take(self, call: Call, moment: Moment, readings: Iterable[Reading] = ()) -> None:
        """Hand on a snapshot of these readings, and of all that has flowed since the last."""
        flow, shares = self.flow.take()
        if not call.is_recorded and moment != "raised":
            return
        snapshot = Snapshot(
            call=call.what,
            moment=moment,
            at=call.at,
            fit=call.fit,
            step=call.steps,
            replicas=self.seen.replicas,
            shares=shares,
            readings=[*self.starts, *flow, *readings],
            layers=self.flow.layers,
            uses=sorted(self.seen.uses),
            neutralised=sorted(self.seen.neutralised),
            obstacles=sorted(self.seen.obstacles),
            ahead={},
            shared_draws=self.draws.take_shared(),
        )
        self.starts, self.flow.layers = [], {}
        self._keep(snapshot)

    def _state_of(self, optimizers: Iterable[Any]) -> Iterator[Reading]:
        # In old Keras 2 it is a method.
        lists = (
            each.variables() if callable(each.variables) else each.variables for each in optimizers
        )
        return self._variables("optimizer", [variable for own in lists for variable in own])

    def _variables(self, kind: ReadingKind, variables: Iterable[Any]) -> Iterator[Reading]:
        """They are keyed by their places, as names differ between two models that are alike."""
        for place, variable in enumerate(variables):
            if getattr(variable, "_value", variable) is not None:
                name = str(getattr(variable, "path", variable.name))
                sketch = sketches.Sketch().add(self.backend.read(variable))
                yield sketch.reading(
                    kind, str(place), name=name, spread=self.backend.spread(variable)
                )


def logs_in(result: Any, model: Any) -> Mapping[str, Any]:
    """Return a call's logs by name, as releases list those after the loss in different orders."""
    if isinstance(result, dict):
        return result
    logs = {"loss": _leaves(result)[0]} if _leaves(result) else {}
    with contextlib.suppress(Exception):
        logs = {**model.get_metrics_result(), **logs}
    return logs


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]
