"""Following a script's calls of `fit`, `evaluate` and `predict`, and the steps of its own loops."""

from __future__ import annotations

import base64
import contextlib
import functools
import inspect
import itertools
import os
import random
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from ..job import Job
from ..patches import replace
from ..traces.snapshots import Snapshot
from . import lines
from .recorder import Call, Recorder, logs_in

_CALLS = ("fit", "train_on_batch", *lines.OTHER_CALLS)
_REPEATS = 2
"""How often a call at one line is recorded, for one model and optimizer."""
_MOST_SNAPSHOTS = 100
_MOST_EPOCHS = 100_000
# A script is ended once it has only repeated itself for this long. A step counts as five calls.
_PATIENCE, _PATIENCE_BEFORE_TRAINING = 20, 1000


class Follower:
    """Has one run of a script recorded, and ends it once nothing new is to come."""

    def __init__(self, job: Job, keras: Any) -> None:
        self.job, self._keras = job, keras
        self.plan: dict[str, Any] = job.settings["audit"]
        self.recorder = Recorder(keras, job.settings["backend"], self._send, self.plan["jitter"])
        self._backend, self._flow = self.recorder.backend, self.recorder.flow
        self._seen = self.recorder.seen
        self._start()

    def _start(self) -> None:
        self._calls: list[Call] = []
        self._loops: dict[tuple[object, ...], Call] = {}
        self._visits: Counter[tuple[object, ...]] = Counter()
        self._iterations: dict[int, int] = {}
        self._fits = self._snapshots = self._idle = 0

    def install(self) -> None:
        """Put everything in place, before the script uses Keras."""
        keras = self._keras
        self._backend.install(self)
        self._flow.install(self)
        self.recorder.draws.install()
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
        self._keras.backend.clear_session()
        self._keras.mixed_precision.set_global_policy("float32")  # Keras 2 keeps it.
        self.recorder.forget()
        self._start()

    def tell_end(self) -> None:
        """Mark where one of several scripts has ended."""
        self.recorder.take(Call("", fit=self._fits), "ended")

    def give_replicas(self) -> None:
        """Do so as late as can be, since a script may first configure its devices."""
        if self.plan["supplies_replicas"]:
            self._backend.give_replicas()

    def end_own_step(self) -> None:
        """Record a step of the script's own loop, if an optimizer has just counted one."""
        if self._calls or not self._backend.is_between_steps() or not (moved := self._stepped()):
            return
        site = ("loop", lines.here(self.job.source), *moved)
        if site not in self._loops:
            self._fits += 1
            self._loops[site] = Call("loop", str(site[1]), fit=self._fits)
        self._step(self._loops[site], {})
        self.recorder.weights.forget()
        self.recorder.keep_weights()
        self.recorder.starts.clear()

    def _with_replicas(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        self.give_replicas()
        return original(*arguments, **keywords)

    def _stepped(self) -> list[int]:
        before = self._iterations
        self._iterations = {
            id(each): int(self._backend.read(getattr(each, "_iterations", each.iterations)))
            for each in self._flow.optimizers
        }
        return [key for key, count in self._iterations.items() if count != before.get(key, 0)]

    def _follow(self, what: str, original: Any, model: Any, *given: Any, **named: Any) -> Any:
        if self._seen.in_step:
            return original(model, *given, **named)
        for data in (*given, *named.values()):
            if isinstance(data, self._keras.utils.Sequence) and getattr(data, "workers", 0) > 1:
                self._seen.neutralised.add("loading by several workers")
                data.workers = 0
        if what == "fit":
            bound = inspect.signature(original).bind(model, *given, **named)
            if bound.arguments.get("shuffle", True):
                self._seen.neutralised.add("shuffling")
            bound.arguments["shuffle"] = False
            given, named = bound.args[1:], bound.kwargs
        call = self._begin(what, model)
        self._calls.append(call)
        try:
            result = original(model, *given, **named)
        except Exception:
            self.recorder.take(call, "raised")
            raise
        finally:
            self._calls.pop()
        self._end(call, result)
        if what == "fit" and self._has_enough(call):
            _fill_history(result, bound.arguments)
        return result

    def _has_enough(self, call: Call) -> bool:
        return call.steps >= self.plan["steps"] or not call.is_recorded

    def _begin(self, what: str, model: Any) -> Call:
        at, optimizer = lines.here(self.job.source), getattr(model, "optimizer", None)
        if optimizer is not None:
            self._flow.use(optimizer)
        site = (what, at, model.name, id(optimizer))
        self._visits[site] += 1
        self._seen.uses.add(what)
        self._backend.begin(model)
        self._flow.take()
        if what == "train_on_batch":
            if site not in self._loops:
                self._fits += 1
                self._loops[site] = Call(what, at, model, fit=self._fits)
            call = self._loops[site]
        else:
            self._fits += what == "fit"
            call = Call(what, at, model, self._visits[site] <= _REPEATS, self._fits)
        if not self._calls:
            # One Keras uses up more of these numbers than another, and data is shuffled by them.
            if self._visits[site] == 1:
                random.seed(len(self._visits))
                np.random.seed(len(self._visits))
            self.recorder.weights.forget()
            self.recorder.keep_weights()
        return call

    def _end(self, call: Call, result: Any) -> None:
        if call.what == "train_on_batch":
            self._step(call, logs_in(result, call.model))
        elif call.what != "fit":
            self._backend.settle(call.model)
            self.recorder.result(call, result)
        self._stepped()
        if not call.is_recorded and not self._calls:
            self._wait(5 if call.what == "fit" else 1)

    def _begin_batch(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        if self._calls:
            self._flow.take()
            self.recorder.keep_weights()  # `fit` may have built the model only now.
        return result

    def _end_batch(self, original: Any, callbacks: Any, batch: int, logs: Any = None) -> Any:
        if self._calls:
            call, seen = self._calls[-1], dict(logs or {})
            self._backend.settle(call.model)
            # The metrics' own results are what `fit` reports at the end of an epoch.
            with contextlib.suppress(Exception):
                results = call.model.get_metrics_result()
                seen.update({name: results[name] for name in seen.keys() & results.keys()})
            self._step(call, seen)
            if self._has_enough(call):
                call.model.stop_training = True
        return original(callbacks, batch, logs)

    def _end_other_batch(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        """`evaluate` stops after a few batches. A script needs all of `predict`."""
        call = self._calls[-1] if self._calls else None
        if call and call.what != "fit":
            call.steps += 1
            if call.steps == self.plan["steps"]:
                self._backend.settle(None)
                call.model.stop_evaluating, self._flow.is_on = True, False
        return original(*arguments, **keywords)

    def _few_steps(self, original: Any, handler: Any) -> Iterator[int]:
        """Keras 2 has no `stop_evaluating`."""
        evaluates = self._calls and self._calls[-1].what == "evaluate"
        return itertools.islice(original(handler), self.plan["steps"] if evaluates else None)

    def _step(self, call: Call, logs: Mapping[str, Any]) -> None:
        call.steps += 1
        self._backend.settle(call.model)
        if call.steps <= self.plan["steps"]:
            # Only one Keras lays an optimizer's state out in one way.
            is_one_keras = self.plan["across"] == "replicas"
            self.recorder.step(call, logs, self._flow.optimizers if is_one_keras else [])
        else:
            self.recorder.weights.take_back()
            self._flow.take()
            self._wait(5)

    def _send(self, snapshot: Snapshot) -> None:
        is_spread = snapshot.replicas == max(self.plan["replicas"], 1)
        if snapshot.moment == "step" and self.plan["across"] == "replicas" and not is_spread:
            why = "its model was not built under the strategy that kerasect controls"
            snapshot.obstacles.append(why)
        snapshot.ahead = self._ahead()
        facts = asdict(snapshot)
        for reading in facts["readings"]:
            reading["numbers"] = base64.b64encode(reading["numbers"]).decode()
        self.job.tell("recorded", snapshot=facts)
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
        self.recorder.take(Call("", lines.here(self.job.source), fit=self._fits), "stopped")
        sys.stdout.flush()
        os._exit(0)


def _fill_history(history: Any, asked: Mapping[str, Any]) -> None:
    """Repeat the last logs for the epochs that were cut off, as the script may look them up."""
    epochs = range(asked.get("initial_epoch", 0), asked.get("epochs", 1))[:_MOST_EPOCHS]
    missing = epochs[len(history.epoch) :]
    history.epoch += missing
    for values in history.history.values():
        values += values[-1:] * len(missing)
