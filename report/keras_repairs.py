"""Repairs for Keras 3 on several TensorFlow replicas. Written by `kerasect repair`.

Import this once, before you build a model:

    import keras_repairs

Each repair acts only under a strategy with more than one replica, and none of them is saved with a
model. On a Keras release that is not listed in `MEASURED`, this warns and changes nothing.
"""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import keras

if keras.backend.backend() == "tensorflow":
    import tensorflow as tf

MEASURED = ("3.15.1", "3.16.0")


def _replace(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put the decorated function in place of `owner.name`. It is given the original first."""

    def install(repair: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def repaired(*arguments: Any, **keywords: Any) -> Any:
            return repair(original, *arguments, **keywords)

        setattr(owner, name, repaired)

    return install


def _repair_fitting() -> None:
    from keras.src.backend.tensorflow import trainer

    @_replace(keras.Model, "_maybe_symbolic_build")
    def build_from_one_share(
        original: Any, model: Any, iterator: Any = None, data_batch: Any = None
    ) -> Any:
        """Keras averages the replicas' batches to learn their shapes, which fails for strings."""
        strategy = model.distribute_strategy
        if iterator is None or strategy.num_replicas_in_sync == 1:
            return original(model, iterator, data_batch)
        # Reading ahead would use up a generator's batches. Keras has kept its first ones.
        if kept := getattr(iterator.data_adapter, "_first_batches", None):
            return original(model, None, kept[0])
        batch = next(next(iter(iterator))[-1])
        return original(model, None, strategy.experimental_local_results(batch)[0])

    @_replace(trainer, "reduce_per_replica")
    def average_logs(original: Any, values: Any, strategy: Any, reduction: str) -> Any:
        """Across workers Keras averages each log along an axis, which a scalar does not have."""
        across_workers = isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
        if not across_workers or strategy.num_replicas_in_sync == 1 or reduction != "auto":
            return original(values, strategy, reduction)
        return tf.nest.map_structure(lambda log: strategy.reduce("MEAN", log, axis=None), values)


def _repair_steps_per_execution() -> None:
    @_replace(keras.Model, "_make_function")
    def loop_in_python(original: Any, model: Any, step_function: Any) -> Any:
        """Keras's loop inside the graph cannot carry the replicas' batches."""
        run_steps = original(model, step_function)
        if model.distribute_strategy.num_replicas_in_sync == 1 or model.steps_per_execution == 1:
            return run_steps

        def run_some(iterator: Any) -> Any:
            batches = list(itertools.islice(iterator, model.steps_per_execution))
            if not batches:
                raise StopIteration
            return run_steps(iter(batches))

        return run_some


def _repair_single_batches() -> None:
    @_replace(keras.Model, "predict_on_batch")
    def predict_once(original: Any, model: Any, x: Any) -> Any:
        """Every replica predicts the whole batch, and Keras joins all of their answers."""
        outputs, count = original(model, x), model.distribute_strategy.num_replicas_in_sync
        dealt_out = any(
            isinstance(part, tf.distribute.DistributedValues) for part in tf.nest.flatten(x)
        )
        if count == 1 or dealt_out:
            return outputs
        # An input that the model hands back as it is comes only once.
        given = [tuple(part.shape) for part in tf.nest.flatten(x) if hasattr(part, "shape")]
        return tf.nest.map_structure(
            lambda part: part if tuple(part.shape) in given else part[: part.shape[0] // count],
            outputs,
        )


def _replicas() -> int:
    """How many replicas run the code that asks."""
    context = tf.distribute.get_replica_context()
    return int(context.num_replicas_in_sync) if context else 1


def _summed(values: Any) -> Any:
    return tf.distribute.get_replica_context().all_reduce("SUM", list(values))


def _as_shares(gradients: Any) -> list[Any]:
    """Parts that add up to `gradients` again when Keras sums over the replicas."""
    return [tf.scalar_mul(tf.cast(1 / _replicas(), each.dtype), each) for each in gradients]


def _branch(
    condition: Any, then: Callable[..., Any], otherwise: Callable[..., Any], *given: Any
) -> None:
    """A cond that all replicas take together. Inside one replica's own, they could not meet."""

    def decide(strategy: Any, conditions: Any, *given: Any) -> None:
        def on_each(action: Callable[..., Any]) -> Callable[[], None]:
            def run() -> None:
                strategy.extended.call_for_each_replica(action, args=given)

            return run

        first = strategy.experimental_local_results(conditions)[0]
        tf.cond(first, on_each(then), on_each(otherwise))

    tf.distribute.get_replica_context().merge_call(decide, args=(condition, *given))


def _repair_clipping() -> None:
    @_replace(keras.optimizers.Optimizer, "_clip_gradients")
    def clip_the_sum(original: Any, optimizer: Any, grads: Any) -> Any:
        """Each replica clips its own gradient, so their sum can be several times the limit."""
        clips = optimizer.clipnorm or optimizer.global_clipnorm or optimizer.clipvalue
        if _replicas() == 1 or not clips:
            return original(optimizer, grads)
        return _as_shares(original(optimizer, _summed(grads)))


def _repair_accumulation() -> None:
    @_replace(keras.optimizers.Optimizer, "_backend_apply_gradients")
    def accumulate(original: Any, optimizer: Any, grads: Any, trainable_variables: Any) -> Any:
        """Keras decides inside each replica whether to step, and the replicas then cannot meet."""
        steps, variables = optimizer.gradient_accumulation_steps, trainable_variables
        if _replicas() == 1 or not steps:
            return original(optimizer, grads, variables)
        kept = [
            optimizer._accumulated_gradients[optimizer._get_variable_index(v)] for v in variables
        ]
        # Keras keeps a share on each replica. Equal shares let one saved copy stand for all.
        shares = _summed(_as_shares(grads))
        totals = [tf.convert_to_tensor(share) + total for share, total in zip(shares, kept)]

        def store(totals: Any) -> None:
            for accumulator, total in zip(kept, totals):
                accumulator.assign(total)

        def step(totals: Any) -> None:
            mean = optimizer._clip_gradients([total / steps for total in totals])
            optimizer._apply_weight_decay(variables)
            optimizer._backend_update_step(mean, variables, optimizer.learning_rate)
            store([tf.zeros_like(total) for total in totals])

        _branch((optimizer._iterations + 1) % steps == 0, step, store, totals)
        if optimizer.use_ema:
            every = optimizer._trainable_variables
            optimizer._update_model_variables_moving_average(every)
            if optimizer.ema_overwrite_frequency:
                due = (optimizer.iterations + 1) % optimizer.ema_overwrite_frequency == 0
                _branch(due, lambda: _take_averages(optimizer, every), lambda: None)
        return None

    def _take_averages(optimizer: Any, variables: Any) -> None:
        for variable, average in zip(variables, optimizer._model_variables_moving_average):
            variable.assign(average)


def _repair_loss_scaling() -> None:
    @_replace(keras.optimizers.LossScaleOptimizer, "check_finite")
    def check_every_replica(original: Any, optimizer: Any, grads: Any) -> Any:
        """Keras asks only the first replica, so another's overflow reaches the weights."""
        finite = original(optimizer, grads)
        if _replicas() == 1:
            return finite
        return tf.equal(_summed([tf.cast(tf.logical_not(finite), "float32")])[0], 0)


def _repair_weighted_mean() -> None:
    from keras.src.losses import loss

    @_replace(loss, "reduce_values")
    def divide_by_all_weights(
        original: Any,
        values: Any,
        sample_weight: Any = None,
        reduction: Any = "sum_over_batch_size",
    ) -> Any:
        """Each replica divides by the weights of its own rows."""
        weighted = reduction == "mean_with_sample_weight" and sample_weight is not None
        if _replicas() == 1 or not weighted or values.shape.rank == 0:
            return original(values, sample_weight, reduction)
        (total,) = _summed([tf.reduce_sum(sample_weight)])
        return tf.math.divide_no_nan(tf.reduce_sum(values), tf.cast(total, values.dtype))


def _repair_batch_norm() -> None:
    @_replace(keras.layers.BatchNormalization, "add_weight")
    def average_statistics(original: Any, layer: Any, *arguments: Any, **keywords: Any) -> Any:
        """Each replica keeps its own moving statistics, and only the first one's are read."""
        several = tf.distribute.get_strategy().num_replicas_in_sync > 1
        if several and keywords.get("trainable") is False and not layer.synchronized:
            keywords.setdefault("aggregation", "mean")
        return original(layer, *arguments, **keywords)


def _install() -> None:
    if keras.__version__ not in MEASURED:
        warnings.warn(
            f"keras_repairs does nothing on Keras {keras.__version__}. "
            f"It was measured on {', '.join(MEASURED)}.",
            stacklevel=3,
        )
    elif keras.backend.backend() == "tensorflow" and not hasattr(keras, "_has_repairs"):
        keras._has_repairs = True  # A second copy of this file must not repair them again.
        _repair_fitting()
        _repair_steps_per_execution()
        _repair_single_batches()
        _repair_clipping()
        _repair_accumulation()
        _repair_loss_scaling()
        _repair_weighted_mean()
        _repair_batch_norm()


_install()
