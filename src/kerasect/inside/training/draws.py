"""Random numbers that are the same on every Keras, backend and count of replicas.

Initial weights, and data that a script draws, come from a seed made of their shape and of how many
of that shape came before. Inside a step every row gets the same draws, so that it does not matter
how a batch is split. A small sample of the real draws shows whether the replicas' own would differ.
"""

from __future__ import annotations

import functools
import inspect
import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import imports
from ..patches import replace
from .backend import Backend, Seen

_KINDS = ("normal", "truncated_normal", "uniform", "randint")
_BEYOND_US = ("categorical", "gamma", "beta", "poisson", "binomial", "shuffle")
_PERIOD = 509
_SAMPLE = (1, 64)
AUGMENTS = re.compile(r"Rand|(AugMix|CutMix|MixUp|Mosaic)$")


class Draws:
    """Stands in for the random functions of Keras and TensorFlow."""

    def __init__(self, keras: Any, backend: Backend, seen: Seen) -> None:
        self._keras, self._backend, self._seen = keras, backend, seen
        self._is_sampling = False
        self.start()

    def start(self) -> None:
        """Begin with nothing drawn."""
        self._samples: dict[tuple[str, bytes], set[int]] = defaultdict(set)
        """For a layer's name and a sample of its real draws, the replicas that drew it."""
        self._drawn: dict[tuple[int, ...], list[object]] = defaultdict(list)
        """For each shape, the initializer of each draw so far, or None."""

    def install(self) -> None:
        """Put them in place, and switch shuffling off."""
        inner = sys.modules[f"{self._keras.__name__}.src.backend"]
        self._replace_in(getattr(inner, "random", None), "", self._backend)
        for prefix in ("", "random_"):  # Keras 2 draws through this class.
            self._replace_in(getattr(inner, "RandomGenerator", None), prefix, self._backend)
        replace(self._keras.initializers.VarianceScaling, "__call__", self._scaled)
        imports.when_imported("tensorflow", self._in_tensorflow)
        for name in filter(AUGMENTS.match, dir(self._keras.layers)):
            replace(getattr(self._keras.layers, name), "call", self._unaugmented)

    def take_shared(self) -> list[str]:
        """Return the layers in which two replicas have drawn alike since the last time."""
        shared = [layer for (layer, _), replicas in self._samples.items() if len(replicas) > 1]
        self._samples.clear()
        return list(dict.fromkeys(shared))

    def _sample(self, original: Any, asked: dict[str, Any], shape: Any, /, **instead: Any) -> None:
        """Really draw a few numbers, if each row is meant to get its own."""
        if self._seen.replicas == 1 or not self._seen.in_step or isinstance(asked.get("seed"), int):
            return
        rows = (*shape, 1)[0] if isinstance(shape, (list, tuple)) else None
        if isinstance(rows, int) and rows not in self._seen.share_sizes - {1}:
            return
        layers = (each for _, each in _callers() if isinstance(each, self._keras.layers.Layer))
        name = getattr(next(layers, None), "name", "the step")
        self._is_sampling = True
        try:
            sample = original(**{**asked, **instead})
        finally:
            self._is_sampling = False

        def keep(replica: int, values: Any) -> None:
            if np.ptp(values):
                self._samples[name, values.tobytes()].add(replica)

        self._backend.tap_replica(sample, keep)

    def _unaugmented(self, original: Any, layer: Any, inputs: Any, *_: Any, **__: Any) -> Any:
        """Releases make different use of equal draws in these layers, so they are switched off."""
        self._seen.neutralised.add("random augmentation")
        return original(layer, inputs, training=False)

    def _in_tensorflow(self, tf: Any) -> None:
        from .on_tensorflow import Tensors

        for module in {tf.random, tf.compat.v2.random, tf.nn, tf.compat.v2.nn}:
            self._replace_in(module, "", Tensors())
        replace(tf.data.Dataset, "shuffle", self._unshuffled)
        replace(tf.data.Dataset, "map", _in_order)

    def _unshuffled(self, original: Any, dataset: Any, *_: Any, **__: Any) -> Any:
        self._seen.neutralised.add("shuffling")
        return dataset

    def _replace_in(self, owner: Any, prefix: str, tensors: Any) -> None:
        for kind in _KINDS:
            replace(owner, prefix + kind, functools.partial(self._draw, kind, tensors))
        replace(owner, f"{prefix}dropout", functools.partial(self._dropout, tensors))
        for kind in _BEYOND_US:
            replace(owner, prefix + kind, self._unshared)

    def _draw(self, kind: str, tensors: Any, original: Any, *given: Any, **named: Any) -> Any:
        if self._is_sampling:
            return original(*given, **named)
        asked = inspect.signature(original).bind(*given, **named).arguments
        usual = "int32" if kind == "randint" else self._keras.backend.floatx()
        dtype = str(getattr(asked.get("dtype"), "name", asked.get("dtype") or usual))
        callers = list(_callers())
        initializer = next((each for _, each in callers if self._initializes(each)), None)
        names = {name for name, _ in callers}
        in_a_step = "call" in names or self._seen.in_step or tensors.is_tracing()
        if in_a_step and not (initializer or "build" in names):
            self._seen.neutralised.add("random draws")
            unit = tensors.rows(_row(kind), asked["shape"])
            if tensors is self._backend and tensors.splits_batches:
                ends = {"mean": 0.0, "stddev": 1.0, "minval": 0, "maxval": 100}
                plain = {name: ends[name] for name in asked.keys() & ends.keys()}
                self._sample(original, asked, asked["shape"], shape=_SAMPLE, **plain)
        else:
            unit = tensors.constant(self._whole(kind, asked["shape"], initializer))
        if "normal" in kind:
            low, width = asked.get("mean", 0), asked.get("stddev", 1)
            return tensors.cast(unit * _as_float(tensors, width) + _as_float(tensors, low), dtype)
        low, high = asked.get("minval", 0), asked.get("maxval")
        low, high = _as_float(tensors, low), _as_float(tensors, 1 if high is None else high)
        return tensors.cast(unit * (high - low), dtype) + tensors.cast(low, dtype)

    def _dropout(self, tensors: Any, original: Any, *given: Any, **named: Any) -> Any:
        if self._is_sampling:
            return original(*given, **named)
        asked = inspect.signature(original).bind(*given, **named).arguments
        inputs = asked["inputs" if "inputs" in asked else "x"]
        if tensors is self._backend and tensors.splits_batches and not _is_zero(asked["rate"]):
            ones = tensors.constant(np.ones(_SAMPLE, "float32"))
            shape = asked.get("noise_shape")
            shape = tensors.shape(inputs) if shape is None else shape
            self._sample(original, asked, shape, inputs=ones, rate=0.5, noise_shape=None)
        rate = _as_float(tensors, asked["rate"])
        self._seen.neutralised.add("random draws")
        kept = tensors.rows(_row("uniform"), tensors.shape(inputs)) >= rate
        factor = tensors.cast(kept, "float32") / (1 - rate + 1e-12)
        return inputs * tensors.cast(factor, inputs.dtype)

    def _scaled(self, original: Any, own: Any, shape: Any, dtype: Any = None, **_: Any) -> Any:
        """Releases count an einsum's inputs and outputs in different ways. This is one of them."""
        sizes = [int(size) for size in shape] or [1]
        field = math.prod(sizes[:-2])
        fans = {"fan_in": sizes[-2:][0] * field, "fan_out": sizes[-1] * field}
        fan = fans.get(own.mode, sum(fans.values()) / 2)
        values = self._whole("uniform", shape, own)
        values -= 0.5
        values *= math.sqrt(12 * own.scale / max(1, fan))
        return self._backend.cast(self._backend.constant(values), dtype or "float32")

    def _unshared(self, original: Any, *given: Any, **named: Any) -> Any:
        if self._seen.in_step:
            why = f"the step calls the random function {original.__name__}, whose draws differ"
            self._seen.obstacles.add(why)
        return original(*given, **named)

    def _initializes(self, owner: object) -> bool:
        return isinstance(owner, self._keras.initializers.Initializer)

    def _whole(self, kind: str, shape: Any, initializer: Any) -> Any:
        """An initializer is called twice for a variable that is made in a graph, so it repeats."""
        sizes = tuple(map(int, shape))
        earlier = self._drawn[sizes]
        places = (at for at, each in enumerate(earlier) if initializer and each is initializer)
        place = next(places, len(earlier))
        earlier[place : place + 1] = [initializer]
        return _unit(kind, np.random.default_rng([place + 1, *sizes]), sizes)


def _callers() -> Iterator[tuple[str, object]]:
    """The name of each running function, and the object if that is being called."""
    frame: Any = sys._getframe()
    while frame:
        name = frame.f_code.co_name
        yield name, frame.f_locals.get("self") if name == "__call__" else None
        frame = frame.f_back


def _unit(kind: str, generator: Any, shape: tuple[int, ...]) -> Any:
    if "normal" not in kind:
        return np.asarray(generator.random(shape, "float32"))
    values = np.asarray(generator.standard_normal(shape, "float32"))
    return values if kind == "normal" else np.asarray(np.fmod(values, 2))


@functools.cache
def _row(kind: str) -> Any:
    values = _unit(kind, np.random.default_rng(0), (_PERIOD,))
    values[0] = 0.9  # One draw for a whole branch must not drop it, or it would go untested.
    return values


def _is_zero(rate: Any) -> bool:
    return isinstance(rate, (int, float)) and rate == 0


def _as_float(tensors: Any, value: Any) -> Any:
    return tensors.cast(tensors.constant(value), "float32")


def _in_order(original: Any, dataset: Any, map_func: Any, *_: Any, **__: Any) -> Any:
    """In parallel calls, it is chance which element gets which random numbers."""
    return original(dataset, map_func)
