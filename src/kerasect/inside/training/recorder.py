"""Following a script's calls of `fit`, `evaluate` and `predict`, and the steps of its own loops."""

from __future__ import annotations

import base64
import contextlib
import functools
import importlib
import inspect
import itertools
import os
import random
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..job import Job
from ..patches import replace
from ..readings import Reading
from . import lines, sketches
from .backend import Backend, Seen
from .draws import Draws
from .steps import Flow
from .weights import Weights

_CALLS = ("fit", "train_on_batch", *lines.OTHER_CALLS)
_REPEATS = 2
"""How often a call at one line is recorded, for one model and optimizer."""
_MOST_SNAPSHOTS = 100
# A script is ended once it has only repeated itself for this long. A step counts as five calls.
_PATIENCE, _PATIENCE_BEFORE_TRAINING = 20, 1000


@dataclass
class _Call:
    """One call of the script's to Keras, or one loop of its own."""

    what: str
    at: str
    model: Any
    is_recorded: bool
    fit: int
    """The number of the latest training that has begun, from 1."""
    steps: int = 0


class Recorder:
    """Watches one run of a script."""

    def __init__(self, job: Job, keras: Any) -> None:
        self.job, self.keras, self.seen = job, keras, Seen()
        self.plan: dict[str, Any] = job.settings["audit"]
        module = importlib.import_module(f".on_{job.settings['backend']}", __package__)
        self.backend: Backend = module.BACKEND(self)
        self._flow = Flow(self)
        self._draws = Draws(keras, self.backend, self.seen)
        self.note_batch = self._flow.note_batch
        self._start()

    def _start(self) -> None:
        self.weights = Weights(self.backend, self.plan["jitter"])
        self._calls: list[_Call] = []
        self._loops: dict[tuple[object, ...], _Call] = {}
        self._visits: Counter[tuple[object, ...]] = Counter()
        self._iterations: dict[int, int] = {}
        self._starts: list[Reading] = []
        self._fits = self._snapshots = self._idle = 0

    def install(self) -> None:
        """Put everything in place, before the script uses Keras."""
        keras = self.keras
        self.backend.install()
        self._flow.install()
        self._draws.install()
        for what in _CALLS:
            replace(keras.Model, what, functools.partial(self._follow, what))
        for kind in (keras.optimizers.Optimizer, keras.metrics.Metric):
            replace(kind, "__init__", self._with_replicas)
        callbacks = keras.callbacks.CallbackList
        replace(callbacks, "on_train_batch_begin", self._begin_batch)
        replace(callbacks, "on_train_batch_end", self._end_batch)
        replace(callbacks, "on_test_batch_end", self._end_other_batch)
        replace(callbacks, "on_predict_batch_end", self._end_other_batch)
        adapter = sys.modules.get(f"{keras.__name__}.src.engine.data_adapter")
        replace(getattr(adapter, "DataHandler", None), "steps", self._few_steps)

    def restart(self) -> None:
        """Have Keras and the recorder forget the last script."""
        self.keras.backend.clear_session()
        self.keras.mixed_precision.set_global_policy("float32")  # Keras 2 keeps it.
        vars(self.seen).update(vars(Seen()))
        self._flow.start()
        self._draws.start()
        self._start()

    def tell_end(self) -> None:
        """Mark where one of several scripts has ended."""
        self._tell(_Call("", "", None, True, self._fits), "ended", [])

    def give_replicas(self) -> None:
        """Do so as late as can be, since a script may first configure its devices."""
        if self.plan["supplies_replicas"]:
            self.backend.give_replicas()

    def keep_weights(self) -> None:
        """Store the weights that the coming step is to start from."""
        self._starts += self.weights.keep()

    def end_own_step(self) -> None:
        """Record a step of the script's own loop, if an optimizer has just counted one."""
        if self._calls or not self.backend.is_between_steps() or not (moved := self._stepped()):
            return
        site = ("loop", lines.here(self.job.source), *moved)
        if site not in self._loops:
            self._fits += 1
            self._loops[site] = _Call("loop", str(site[1]), None, True, self._fits)
        self._step(self._loops[site], {})
        self.weights.forget()
        self.keep_weights()
        self._starts.clear()

    def _with_replicas(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        self.give_replicas()
        return original(*arguments, **keywords)

    def _stepped(self) -> list[int]:
        before = self._iterations
        self._iterations = {
            id(each): int(self.backend.read(getattr(each, "_iterations", each.iterations)))
            for each in self._flow.optimizers
        }
        return [key for key, count in self._iterations.items() if count != before.get(key, 0)]

    def _follow(self, what: str, original: Any, model: Any, *given: Any, **named: Any) -> Any:
        if self.seen.in_step:
            return original(model, *given, **named)
        if what == "fit":
            bound = inspect.signature(original).bind(model, *given, **named)
            if bound.arguments.get("shuffle", True):
                self.seen.neutralised.add("shuffling")
            bound.arguments["shuffle"] = False
            given, named = bound.args[1:], bound.kwargs
        call = self._begin(what, model)
        self._calls.append(call)
        try:
            result = original(model, *given, **named)
        except Exception:
            self._tell(call, "raised", [])
            raise
        finally:
            self._calls.pop()
        self._end(call, result)
        return result

    def _begin(self, what: str, model: Any) -> _Call:
        at, optimizer = lines.here(self.job.source), getattr(model, "optimizer", None)
        if optimizer is not None:
            self._flow.use(optimizer)
        site = (what, at, model.name, id(optimizer))
        self._visits[site] += 1
        self.seen.uses.add(what)
        self.backend.begin(model)
        self._take()
        if what == "train_on_batch":
            if site not in self._loops:
                self._fits += 1
                self._loops[site] = _Call(what, at, model, True, self._fits)
            call = self._loops[site]
        else:
            self._fits += what == "fit"
            call = _Call(what, at, model, self._visits[site] <= _REPEATS, self._fits)
        if not self._calls:
            # One Keras uses up more of these numbers than another, and data is shuffled by them.
            if self._visits[site] == 1:
                random.seed(len(self._visits))
                np.random.seed(len(self._visits))
            self.weights.forget()
            self.keep_weights()
        return call

    def _end(self, call: _Call, result: Any) -> None:
        if call.what == "train_on_batch":
            self._step(call, self._named(result, call.model))
        elif call.what != "fit":
            self.backend.settle(call.model)
            predicts = call.what.startswith("predict")
            named = (
                dict(enumerate(_leaves(result))) if predicts else self._named(result, call.model)
            )
            readings = sketches.of_values("prediction" if predicts else "log", named, call.what)
            self._tell(call, "result", [*readings])
        self._stepped()
        if not call.is_recorded and not self._calls:
            self._wait(5 if call.what == "fit" else 1)

    def _named(self, result: Any, model: Any) -> Mapping[str, Any]:
        """Releases list the logs after the loss in different orders, so those go by name."""
        if isinstance(result, dict):
            return result
        logs = {"loss": _leaves(result)[0]} if _leaves(result) else {}
        with contextlib.suppress(Exception):
            logs = {**model.get_metrics_result(), **logs}
        return logs

    def _begin_batch(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        if self._calls:
            self._take()
            self.keep_weights()  # `fit` may have built the model only now.
        return result

    def _end_batch(self, original: Any, callbacks: Any, batch: int, logs: Any = None) -> Any:
        if self._calls:
            call, seen = self._calls[-1], dict(logs or {})
            self.backend.settle(call.model)
            # The metrics' own results are what `fit` reports at the end of an epoch.
            with contextlib.suppress(Exception):
                results = call.model.get_metrics_result()
                seen.update({name: results[name] for name in seen.keys() & results.keys()})
            self._step(call, seen)
            if call.steps >= self.plan["steps"] or not call.is_recorded:
                call.model.stop_training = True
        return original(callbacks, batch, logs)

    def _end_other_batch(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        """`evaluate` stops after a few batches. A script needs all of `predict`."""
        call = self._calls[-1] if self._calls else None
        if call and call.what != "fit":
            call.steps += 1
            if call.steps == self.plan["steps"]:
                self.backend.settle(None)
                call.model.stop_evaluating, self._flow.is_on = True, False
        return original(*arguments, **keywords)

    def _few_steps(self, original: Any, handler: Any) -> Iterator[int]:
        """Keras 2 has no `stop_evaluating`."""
        evaluates = self._calls and self._calls[-1].what == "evaluate"
        return itertools.islice(original(handler), self.plan["steps"] if evaluates else None)

    def _step(self, call: _Call, logs: Mapping[str, Any]) -> None:
        call.steps += 1
        self.backend.settle(call.model)
        readings = [*sketches.of_values("log", logs), *self.weights.take_back()]
        if call.steps <= self.plan["steps"]:
            self._tell(call, "step", [*readings, *self._optimizer_readings()])
        else:
            self._take()
            self._wait(5)

    def _optimizer_readings(self) -> Iterable[Reading]:
        """Only one Keras lays an optimizer's state out in one way."""
        optimizers = self._flow.optimizers if self.plan["across"] == "replicas" else []
        state = [variable for each in optimizers for variable in sketches.variables_of(each)]
        return sketches.of_variables("optimizer", state, self.backend.read, self.backend.spread)

    def _take(self) -> tuple[list[Reading], list[int]]:
        self._flow.is_on = True
        return self._flow.take()

    def _tell(self, call: _Call, moment: str, readings: Sequence[Reading]) -> None:
        flow, shares = self._take()
        if not call.is_recorded and moment != "raised":
            return
        obstacles = sorted(self.seen.obstacles)
        wanted = max(self.plan["replicas"], 1)
        if moment == "step" and self.plan["across"] == "replicas" and self.seen.replicas != wanted:
            obstacles.append("its model was not built under the strategy that kerasect controls")
        self.job.tell(
            "snapshot",
            call=call.what,
            moment=moment,
            at=call.at,
            fit=call.fit,
            step=call.steps,
            replicas=self.seen.replicas,
            shares=shares,
            readings=[_as_json(each) for each in (*self._starts, *flow, *readings)],
            layers=self._flow.layers,
            uses=sorted(self.seen.uses),
            neutralised=sorted(self.seen.neutralised),
            obstacles=obstacles,
            shared_draws=self._draws.take_shared(),
            ahead=self._ahead(),
        )
        self._starts, self._flow.layers = [], {}
        self._snapshots += 1
        if self._snapshots == _MOST_SNAPSHOTS:
            self._leave()

    def _ahead(self) -> dict[str, str]:
        reached = {site[1] for site in (*self._visits, *self._loops)}
        ahead = lines.calls_ahead(self.job.source)
        return {at: what for at, what in ahead.items() if at not in reached}

    def _wait(self, cost: int) -> None:
        self._idle += cost
        if self._idle >= _PATIENCE:
            trains = {*self._ahead().values()} & {*lines.TRAINING_CALLS}
            if self._idle >= _PATIENCE_BEFORE_TRAINING or not trains:
                self._leave()

    def _leave(self) -> None:
        self._tell(_Call("", lines.here(self.job.source), None, True, self._fits), "stopped", [])
        sys.stdout.flush()
        os._exit(0)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _as_json(reading: Reading) -> dict[str, Any]:
    return {**asdict(reading), "numbers": base64.b64encode(reading.numbers).decode()}
