"""The recorder on TensorFlow, where replicas come from `MirroredStrategy`."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..patches import after, replace
from .backend import Backend
from .following import Follower

tf: Any = importlib.import_module("tensorflow")


class Tensors:
    """Makes TensorFlow's tensors, whatever the backend of Keras is. See `Backend`."""

    def constant(self, values: Any) -> Any:
        """A tensor of these values."""
        return tf.convert_to_tensor(values)

    def cast(self, tensor: Any, dtype: Any) -> Any:
        """A tensor in another type."""
        return tf.cast(tensor, dtype)

    def shape(self, tensor: Any) -> Any:
        """A tensor's shape, with a tensor for each size that varies."""
        sizes = enumerate(tensor.shape)
        return [tf.shape(tensor)[axis] if size is None else size for axis, size in sizes]

    def rows(self, row: Any, shape: Any) -> Any:
        """A tensor of this shape, in which the row is repeated along the last axis."""
        sizes = tf.unstack(shape) if tf.is_tensor(shape) else list(shape)
        sizes = [tf.cast(size, "int32") for size in sizes]
        last = tf.gather(row, tf.range(sizes[-1]) % len(row)) if len(sizes) > 1 else row[0]
        return tf.broadcast_to(last, sizes) if sizes else tf.constant(last)

    def is_tracing(self) -> bool:
        """Whether a graph is being built."""
        return not tf.executing_eagerly()


class TensorFlow(Tensors, Backend):
    """The `Backend` for TensorFlow, under Keras 3, Keras 2 or tf-keras."""

    splits_batches = True
    _depth = 0
    _graph = None
    _strategy = None

    def install(self, follower: Follower) -> None:
        """Watch steps and batches, and take over the script's own strategy."""
        super().install(follower)
        recorder = follower.recorder
        replace(tf.distribute.Strategy, "run", self._run)
        function = type(tf.function(print))
        replace(function, "__call__", self._outermost)
        after(function, "_initialize_uninitialized_variables", lambda _: recorder.keep_weights())
        replace(tf, "function", self._without_xla)
        # Keras does not compile a loaded model whose class has a `compile` of its own.
        trainer = next(each for each in self._keras.Model.__mro__ if "compile" in vars(each))
        replace(trainer, "compile", self._without_xla)
        if follower.plan["across"] != "replicas":
            return
        replace(tf.config, "set_logical_device_configuration", lambda *_, **__: None)
        replace(tf.config.experimental, "set_virtual_device_configuration", lambda *_, **__: None)
        strategy = tf.distribute.MirroredStrategy
        replace(strategy, "__init__", self._make_strategy)
        if not follower.plan["replicas"]:
            replace(strategy, "scope", lambda *_: contextlib.nullcontext())
        strategy.num_replicas_in_sync = property(self._replica_count)
        replace(self._keras.layers.BatchNormalization, "call", self._over_the_whole_batch)
        self._with_losses: weakref.WeakSet[Any] = weakref.WeakSet()
        replace(self._keras.layers.Layer, "add_loss", self._add_loss)

    def hurry(self) -> None:
        """Switch off Grappler, and the tuning of datasets.

        Sharding must stay on, as a short last batch is split in another way without it.
        """
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        plain = tf.data.Options()
        plain.autotune.enabled = False
        plain.experimental_optimization.apply_default_optimizations = False
        plain.experimental_optimization.inject_prefetch = False

        def untuned(original: Any, strategy: Any, dataset: Any, *rest: Any) -> Any:
            return original(strategy, dataset.with_options(plain), *rest)

        for kind in (tf.distribute.Strategy, type(tf.distribute.get_strategy())):
            replace(kind, "experimental_distribute_dataset", untuned)

    def give_replicas(self) -> None:
        """Enter a `MirroredStrategy` for the rest of the script, or until `clear_session`."""
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and tf.executing_eagerly() and not tf.distribute.has_strategy():
            self._strategy = self._strategy or tf.distribute.MirroredStrategy()
            tf.distribute.experimental_set_strategy(self._strategy)

    def begin(self, model: Any) -> None:
        """Every batch passes through a strategy's `run`, which is watched already."""
        self._seen.replicas = model.distribute_strategy.extended._num_replicas_in_sync

    def tap(self, tensor: Any, keep: Callable[[Any], None]) -> None:
        """A graph that is built for a dataset or for export gets no call to Python."""
        is_run = self._depth or tf.executing_eagerly()
        if is_run and self.is_plain(tensor):
            values = tf.cast(tf.stop_gradient(tensor), "float32")
            tf.numpy_function(keep, [values], [])

    def tap_replica(self, tensor: Any, keep: Callable[[int, Any], None]) -> None:
        """Outside a replica there is nothing to tell."""
        if context := tf.distribute.get_replica_context():
            number = tf.cast([context.replica_id_in_sync_group], "float32")
            both = tf.concat([number, tf.reshape(tf.cast(tensor, "float32"), [-1])], 0)
            self.tap(both, lambda values: keep(int(values[0]), values[1:]))

    def is_plain(self, tensor: Any) -> bool:
        """Sparse and ragged tensors are of other classes."""
        if not isinstance(tensor, tf.Tensor):
            return False
        return bool(tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool)

    def read(self, variable: Any) -> Any:
        """A variable's values, also while a step is being traced."""
        with tf.init_scope():
            return np.asarray(variable.numpy())

    def write(self, variable: Any, values: Any) -> None:
        """Assign at once, and not in each run of a step that is being traced."""
        with tf.init_scope():
            variable.assign(values)

    def copies(self, variable: Any) -> list[Any]:
        """Those that are added up only when they are read may differ."""
        held = variable if isinstance(variable, tf.Variable) else variable.value
        held = getattr(held, "_variable", held)
        is_own = held.synchronization == tf.VariableSynchronization.ON_READ
        return [] if is_own else [self.read(each) for each in getattr(held, "values", ())]

    def _without_xla(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        """XLA cannot span logical devices, or call back to Python."""
        if keywords.get("jit_compile") is True:
            self._seen.neutralised.add("XLA")
        return original(*arguments, **{**keywords, "jit_compile": False})

    def _make_strategy(self, original: Any, strategy: Any, *_: Any, **__: Any) -> None:
        kind = "CPU" if self._follower.job.settings["devices"] == "logical-cpu" else "GPU"
        names = [device.name for device in tf.config.list_logical_devices(kind)]
        original(strategy, names[: self._follower.plan["replicas"] or 1])

    def _replica_count(self, strategy: Any) -> int:
        """Scripts size their batches by this, so one replica may claim to be several."""
        job = self._follower.job
        if sys._getframe(1).f_code.co_filename.startswith(job.source) and not self._seen.in_step:
            self._seen.uses.add("num_replicas_in_sync")
            return int(self._follower.plan["claimed"])
        return int(strategy.extended._num_replicas_in_sync)

    def _run(self, original: Any, strategy: Any, fn: Any, args: Any = (), **more: Any) -> Any:
        def step() -> Any:
            shares = map(strategy.experimental_local_results, tf.nest.flatten(args))
            self._follower.recorder.flow.note_batch(list(zip(*shares)))
            self._graph = tf.compat.v1.get_default_graph()
            self._seen.replicas = strategy.extended._num_replicas_in_sync
            with self.in_step():
                return original(strategy, fn, args, **more)

        self._follower.recorder.keep_weights()
        return self._outermost(step)

    def _outermost(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        """A step of the script's own loop ends when its outermost function returns."""
        if threading.current_thread() is not threading.main_thread():
            return original(*arguments, **keywords)
        self._depth += 1
        try:
            result = original(*arguments, **keywords)
        finally:
            self._depth -= 1
        self._follower.end_own_step()
        return result

    def is_between_steps(self) -> bool:
        """Whether no function of a step is running or being traced."""
        return not self._depth and tf.executing_eagerly()

    def _add_loss(self, original: Any, layer: Any, *arguments: Any, **keywords: Any) -> Any:
        self._with_losses.add(layer)
        return original(layer, *arguments, **keywords)

    def _summed(self, values: Any) -> Any:
        """While this replica waits, the others put their added losses in the place of its own."""
        own = {layer: list(layer._losses) for layer in self._with_losses}
        sums = tf.distribute.get_replica_context().all_reduce("SUM", values)
        for layer in self._with_losses:
            layer._losses[:] = own.get(layer, [])
        return sums

    def _over_the_whole_batch(
        self,
        original: Any,
        layer: Any,
        inputs: Any,
        training: Any = None,
        **keywords: Any,
    ) -> Any:
        """Normalise by the whole batch, but let the layer update its statistics as it would."""
        outputs = original(layer, inputs, training=training, **keywords)
        if not (training is True and layer.trainable and self._seen.in_step) or layer.synchronized:
            return outputs
        if tf.compat.v1.get_default_graph() is not self._graph or keywords.get("mask") is not None:
            why = "batch norm is masked, or lies in a function of its own, so it sees one share"
            self._seen.obstacles.add(why)
            return outputs
        self._seen.neutralised.add("batch statistics")
        x = tf.cast(inputs, "float32")
        kept = [axis % x.shape.rank for axis in tf.nest.flatten(layer.axis)]
        axes = [axis for axis in range(x.shape.rank) if axis not in kept]

        def mean(values: Any) -> Any:
            """By rows, since a last batch may leave a replica without any."""
            own = tf.reduce_sum(values, axes, keepdims=True)
            count = tf.cast(tf.size(values) // tf.size(own), "float32")
            total, count = self._summed([own, count])
            return total / count

        centred = x - mean(x)
        x = centred * tf.math.rsqrt(mean(tf.square(centred)) + layer.epsilon)
        shape = [size if axis in kept else 1 for axis, size in enumerate(x.shape)]
        if layer.scale:
            x *= tf.reshape(tf.cast(layer.gamma, "float32"), shape)
        if layer.center:
            x += tf.reshape(tf.cast(layer.beta, "float32"), shape)
        # A NaN that the layer's own arithmetic gives, as for no rows, must reach the gradients.
        return tf.cast(x, outputs.dtype) + 0 * outputs


BACKEND = TensorFlow
