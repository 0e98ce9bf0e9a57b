"""Repairs for Keras 3 on several TensorFlow replicas. Written by `kerasect repair`.

Import this once, before you build a model:

    import keras_repairs

    keras_repairs.without("xla")  # To leave some out. `only` keeps just those that it names.
    print(keras_repairs.active())

"extra-step", "half-penalty" and "half-top-k" also act on one device. The others act only under a
`tf.distribute` strategy, and none is saved with a model. On a Keras release that is not listed in
`MEASURED`, this warns and changes nothing.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras

if keras.backend.backend() == "tensorflow":
    import tensorflow as tf

MEASURED = (
    "3.10.0",
    "3.11.0",
    "3.11.1",
    "3.11.2",
    "3.11.3",
    "3.12.0",
    "3.12.1",
    "3.12.2",
    "3.12.3",
    "3.12.4",
    "3.13.0",
    "3.13.1",
    "3.13.2",
    "3.14.0",
    "3.14.1",
    "3.15.0",
    "3.15.1",
    "3.16.0",
)
NAMES = (
    "accumulation",
    "activity-regularizer",
    "batch-counts",
    "clipping",
    "custom-loop",
    "ema",
    "empty-max",
    "empty-share",
    "extra-step",
    "float8",
    "generator",
    "half-penalty",
    "half-top-k",
    "moving-statistics",
    "multi-worker",
    "no-call",
    "on-batch-counts",
    "overflow",
    "predict-on-batch",
    "shared-noise",
    "steps-per-execution",
    "strings",
    "summed-on-batch",
    "synchronized-losses",
    "test-on-batch",
    "uneven-batch",
    "unreduced-loss",
    "unseeded-noise",
    "weighted-mean",
    "xla",
)

# These two are kept on Keras, so that a second copy of this file sees what the first has done.
_installed: set[str] = vars(keras).setdefault("_installed_repairs", set())
_active: set[str] = vars(keras).setdefault("_active_repairs", set())
_replica = threading.local()  # Each replica runs in a thread of its own.
_with_losses: weakref.WeakSet[Any] = weakref.WeakSet()  # The layers that have called `add_loss`.
# For each model whose batches split unevenly, a variable with each replica's part of the rows.
_parts: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_given_one_batch: set[Any] = set()  # The strategies that are now in a call like `train_on_batch`.


def active() -> list[str]:
    """Return the names of the repairs that act. Those that this Keras does not need are absent."""
    return sorted(_active)


def only(*names: str) -> None:
    """Keep these repairs and no others. Call it before you build a model."""
    chosen = _known(names) & _installed
    _active.clear()
    _active.update(chosen)


def without(*names: str) -> None:
    """Switch these repairs off. Call it before you build a model."""
    _active.difference_update(_known(names))


def _known(names: Iterable[str]) -> set[str]:
    for name in names:
        if name not in NAMES:
            raise ValueError(f"There is no repair named {name!r}. Choose from: {', '.join(NAMES)}.")
    return set(names)


def _replace(owner: Any, attribute: str, *names: str) -> Callable[[Callable[..., Any]], None]:
    """Use the decorated function for `owner.attribute` while any of the named repairs is active.

    It is given the original first.
    """

    def install(repair: Callable[..., Any]) -> None:
        original = getattr(owner, attribute)

        @functools.wraps(original)
        def repaired(*arguments: Any, **keywords: Any) -> Any:
            if _active.isdisjoint(names):
                return original(*arguments, **keywords)
            return repair(original, *arguments, **keywords)

        setattr(owner, attribute, repaired)
        _installed.update(names)

    return install


def _is_before(release: str) -> bool:
    return MEASURED.index(keras.__version__) < MEASURED.index(release)


def _overrides(model: Any, *methods: str) -> bool:
    return any(getattr(type(model), name) is not getattr(keras.Model, name) for name in methods)


def _is_dealt_out(data: Any) -> bool:
    return any(isinstance(part, tf.distribute.DistributedValues) for part in tf.nest.flatten(data))


def _is_on_one_machine(strategy: Any) -> bool:
    """Whether it has several replicas, all of them in this process."""
    mirrored = isinstance(strategy, tf.distribute.MirroredStrategy)
    return mirrored and strategy.num_replicas_in_sync > 1


def _all_see_one_batch() -> bool:
    """Whether every replica has the whole batch, as in `train_on_batch`, and not a share of it."""
    return tf.distribute.get_strategy() in _given_one_batch


def _is_half(value: Any) -> bool:
    return bool(tf.is_tensor(value) and value.dtype in (tf.float16, tf.bfloat16))


def _rows_in(data: Any) -> Any:
    batched = [each for each in tf.nest.flatten(data) if tf.is_tensor(each) and each.shape.rank]
    return tf.shape(batched[0])[0] if batched else 1


def _replicas() -> int:
    """How many replicas run the code that asks."""
    context = tf.distribute.get_replica_context()
    return int(context.num_replicas_in_sync) if context else 1


def _is_first() -> Any:
    return tf.equal(tf.distribute.get_replica_context().replica_id_in_sync_group, 0)


def _can_meet() -> bool:
    """Whether several replicas run this code, at a place where they can exchange values.

    They cannot inside a `tf.function`, a cond or a loop that is nested in the step.
    """
    if _replicas() == 1:
        return False
    if tf.__internal__.distribute.strategy_supports_no_merge_call():
        return True
    try:
        tf.distribute.get_replica_context().merge_call(lambda strategy: None)
    except RuntimeError:
        return False
    return True


def _summed(values: Any) -> Any:
    return tf.distribute.get_replica_context().all_reduce("SUM", list(values))


def _largest(value: Any) -> Any:
    everyone = tf.distribute.get_replica_context().all_gather(value[None], axis=0)
    return tf.ensure_shape(tf.reduce_max(everyone, axis=0), value.shape)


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


def _standing_for(step_function: Any, step: Any) -> Any:
    """Return `step`, marked with the model's method that it runs."""
    step.method = getattr(step_function, "method", step_function)
    return step


def _trains(model: Any, step_function: Any) -> bool:
    return bool(getattr(step_function, "method", step_function) == model.train_step)


def _next_batches(model: Any, iterator: Any) -> list[Any]:
    batches = list(itertools.islice(iterator, model.steps_per_execution))
    if not batches:
        raise StopIteration
    return batches


def _repair_building() -> None:
    @_replace(keras.Model, "_maybe_symbolic_build", "strings", "uneven-batch", "generator")
    def build_from_one_share(
        original: Any, model: Any, iterator: Any = None, data_batch: Any = None
    ) -> Any:
        """Keras averages the shares to learn their shapes. That needs numbers, and equal sizes."""
        strategy = model.distribute_strategy
        if iterator is None or strategy.num_replicas_in_sync == 1:
            return original(model, iterator, data_batch)
        # Reading ahead would use up a generator's batches. Keras has kept its first ones.
        kept = getattr(iterator.data_adapter, "_first_batches", None)
        if kept and "generator" in _active:
            first = next(each for each in keras.tree.flatten(kept[0]) if each is not None)
            if first.shape[0] % strategy.num_replicas_in_sync:
                _weigh_shares_of(model)
            return original(model, None, kept[0])
        if _active.isdisjoint(("strings", "uneven-batch")):
            return original(model, iterator, data_batch)
        shares = strategy.experimental_local_results(next(next(iter(iterator))[-1]))
        if len({int(_rows_in(share)) for share in shares}) > 1:
            _weigh_shares_of(model)
        return original(model, None, shares[0])


def _repair_building_in_a_step() -> None:
    from keras.src import backend

    @_replace(keras.Model, "_symbolic_build", "no-call")
    def leave_to_the_step(original: Any, model: Any, *arguments: Any, **keywords: Any) -> None:
        """Keras calls the model to build it, though a step of the user's own may never do so."""
        try:
            original(model, *arguments, **keywords)
        except (RuntimeError, ValueError):
            if not (tf.distribute.has_strategy() and _overrides(model, "train_step", "test_step")):
                raise

    @_replace(backend.Variable, "_initialize", "custom-loop", "no-call")
    def make_outside_the_graph(original: Any, variable: Any, value: Any) -> Any:
        """A variable that is made in the first step cannot be copied to the other replicas."""
        if _replicas() == 1 or tf.executing_eagerly():
            return original(variable, value)
        start = tf.get_static_value(value) if isinstance(value, tf.Tensor) else value
        if start is None:
            return original(variable, value)
        with tf.init_scope():
            return original(variable, start)


def _weigh_shares_of(model: Any) -> None:
    strategy = model.distribute_strategy
    if model in _parts or "uneven-batch" not in _active or not _is_on_one_machine(strategy):
        return
    # A variable, as a `tf.function` inside the step could not keep a tensor from trace to trace.
    with strategy.scope():
        _parts[model] = tf.Variable(
            0.0,
            trainable=False,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.SUM,
        )
    if model.train_function:
        model.make_train_function(force=True)


def _unscaled(value: Any) -> Any:
    """The value that becomes this one when Keras scales it to this replica's part."""
    if not hasattr(_replica, "part"):
        return value * _replicas()
    return tf.math.divide_no_nan(value, tf.cast(_replica.part, value.dtype))


def _repair_uneven_shares() -> None:
    """Keras counts every replica's mean alike, which is right only if they have as many rows."""
    from keras.src.losses import loss

    @_replace(keras.Model, "_make_function", "uneven-batch")
    def count_the_rows(original: Any, model: Any, step_function: Any) -> Any:
        if model not in _parts or not _trains(model, step_function):
            return original(model, step_function)

        def step(data: Any) -> Any:
            rows = tf.cast(_rows_in(data), "float32")
            _replica.part = _parts[model]
            _replica.part.assign(rows / _summed([rows])[0])
            return step_function(data)

        return original(model, _standing_for(step_function, step))

    @_replace(loss, "scale_loss_for_distribution", "uneven-batch")
    def scale(original: Any, value: Any) -> Any:
        if not hasattr(_replica, "part"):
            return original(value)
        return value * tf.cast(_replica.part, value.dtype)

    @_replace(loss, "unscale_loss_for_distribution", "uneven-batch")
    def unscale(original: Any, value: Any) -> Any:
        return _unscaled(value) if hasattr(_replica, "part") else original(value)


def _repair_workers() -> None:
    from keras.src.backend.tensorflow import trainer

    @_replace(trainer, "reduce_per_replica", "multi-worker")
    def average_logs(original: Any, values: Any, strategy: Any, reduction: str) -> Any:
        """Across workers Keras averages each log along an axis, which a scalar does not have."""
        across_workers = isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
        if not across_workers or strategy.num_replicas_in_sync == 1 or reduction != "auto":
            return original(values, strategy, reduction)
        return tf.nest.map_structure(lambda log: strategy.reduce("MEAN", log, axis=None), values)


def _repair_steps_per_execution() -> None:
    @_replace(keras.Model, "_make_function", "steps-per-execution")
    def loop_in_python(original: Any, model: Any, step_function: Any) -> Any:
        """Keras's loop inside the graph cannot carry the replicas' batches."""
        run_steps = original(model, step_function)
        if model.distribute_strategy.num_replicas_in_sync == 1 or model.steps_per_execution == 1:
            return run_steps

        def run_some(iterator: Any) -> Any:
            return run_steps(iter(_next_batches(model, iterator)))

        return run_some


def _repair_last_step() -> None:
    from keras.src.backend.tensorflow import trainer

    @_replace(trainer.TFEpochIterator, "__next__", "extra-step")
    def mark(original: Any, epoch: Any) -> Any:
        position = original(epoch)
        if epoch.data_adapter.num_batches is None and not epoch.steps_per_epoch:
            position[-1]._ends_unannounced = True
        return position

    @_replace(keras.Model, "_make_function", "extra-step")
    def look_before_the_step(original: Any, model: Any, step_function: Any) -> Any:
        """Keras finds the data's end inside a step, which the optimizer may have counted by then.

        This happens on one device too, and the replicas must train what one device trains.
        """
        run_steps = original(model, step_function)
        if model.steps_per_execution > 1 or not _trains(model, step_function):
            return run_steps

        def run_one(iterator: Any) -> Any:
            if not hasattr(iterator, "_ends_unannounced"):
                return run_steps(iterator)
            return run_steps(iter(_next_batches(model, iterator)))

        return run_one


def _repair_single_batches() -> None:
    from keras.src.backend.tensorflow import trainer

    @_replace(keras.Model, "predict_on_batch", "predict-on-batch")
    def predict_once(original: Any, model: Any, x: Any) -> Any:
        """Every replica predicts the whole batch, and Keras joins all of their answers."""
        if model.distribute_strategy.num_replicas_in_sync == 1 or _is_dealt_out(x):
            return original(model, x)
        # It is kept on Keras's own function, so that `compile` discards both.
        model.make_predict_function()
        if not hasattr(model.predict_function, "first_answer"):
            model.predict_function.first_answer = first_answer_of(model)
        outputs = model.predict_function.first_answer((x,))
        return keras.tree.map_structure(trainer.convert_to_np_if_not_ragged, outputs)

    def first_answer_of(model: Any) -> Any:
        strategy = model.distribute_strategy
        step = tf.autograph.experimental.do_not_convert(model.predict_step)
        if model.jit_compile and not model.run_eagerly and _is_before("3.16.0"):
            step = tf.function(step, reduce_retracing=True, jit_compile=True)

        def first_answer(data: Any) -> Any:
            return strategy.experimental_local_results(strategy.run(step, args=(data,)))[0]

        if model.run_eagerly:
            return first_answer
        return tf.function(first_answer, reduce_retracing=True)

    def note_the_batch(original: Any, model: Any, x: Any, *arguments: Any, **keywords: Any) -> Any:
        """Several repairs must know that the replicas all work on the same rows."""
        if _is_on_one_machine(model.distribute_strategy) and not _is_dealt_out(x):
            _given_one_batch.add(model.distribute_strategy)
        try:
            return original(model, x, *arguments, **keywords)
        finally:
            _given_one_batch.discard(model.distribute_strategy)

    for method in ("train_on_batch", "test_on_batch"):
        _replace(keras.Model, method, *_installed)(note_the_batch)


def _repair_noise() -> None:
    @_replace(keras.random.SeedGenerator, "next", "shared-noise")
    def draw_apart(original: Any, *arguments: Any, **keywords: Any) -> Any:
        """Every replica has the same seeds, so different rows get the same dropout mask."""
        seed = original(*arguments, **keywords)
        must_agree = _replicas() == 1 or _all_see_one_batch() or hasattr(_replica, "updating")
        if must_agree or not tf.is_tensor(seed):
            return seed
        # The state stays alike on all replicas, so one saved copy stands for all. The stride is
        # large so that the result is not the seed of a layer whose own is only a little higher.
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        return seed + tf.cast(replica, seed.dtype) * tf.constant([1327217885, 0], seed.dtype)

    @_replace(keras.optimizers.Optimizer, "apply", "shared-noise")
    def update_alike(original: Any, *arguments: Any, **keywords: Any) -> Any:
        """Noise that a constraint or an optimizer puts into the weights must be the same in all."""
        if hasattr(_replica, "updating"):
            return original(*arguments, **keywords)
        _replica.updating = True
        try:
            return original(*arguments, **keywords)
        finally:
            del _replica.updating


def _repair_unseeded_noise() -> None:
    from keras.src.random import seed_generator

    @_replace(seed_generator, "global_seed_generator", "unseeded-noise")
    def one_for_the_strategy(original: Any) -> Any:
        """Keras makes one for each thread, so each trace makes variables, which is an error."""
        if _replicas() == 1 or not tf.inside_function():
            return original()
        strategy = tf.distribute.get_strategy()
        if not hasattr(strategy, "_keras_seeds"):
            with tf.init_scope():
                strategy._keras_seeds = keras.random.SeedGenerator()
        return strategy._keras_seeds


def _on_first_replica(gradient: Any) -> Any:
    """The gradient on the first replica and nothing on the others, so that the sum is unchanged.

    Equal shares would not do: optimizers square each row of a sparse gradient apart.
    """
    if not isinstance(gradient, tf.IndexedSlices):
        return tf.where(_is_first(), gradient, tf.zeros_like(gradient))
    rows = tf.where(_is_first(), tf.size(gradient.indices), 0)
    return tf.IndexedSlices(gradient.values[:rows], gradient.indices[:rows], gradient.dense_shape)


def _whole(grads: Any) -> Any:
    """The gradients of all replicas together, in the form that one device would have them."""
    if not _all_see_one_batch():
        return _summed(grads)
    # A sum would list each row of a sparse gradient once for each replica, and so lower its norm.
    return [
        tf.math.scalar_mul(_replicas(), own) if isinstance(own, tf.IndexedSlices) else total
        for own, total in zip(grads, _summed(grads))
    ]


def _repair_clipping() -> None:
    @_replace(keras.optimizers.Optimizer, "_clip_gradients", "clipping")
    def clip_the_sum(original: Any, optimizer: Any, grads: Any) -> Any:
        """Each replica clips its own gradient, so their sum can be several times the limit."""
        clips = optimizer.clipnorm or optimizer.global_clipnorm or optimizer.clipvalue
        if not clips or not _can_meet():
            return original(optimizer, grads)
        sums = original(optimizer, _whole(grads))
        shares = [_on_first_replica(each) for each in sums]
        _replica.clipped = (tuple(shares), sums)
        return shares

    @_replace(keras.optimizers.Optimizer, "_all_reduce_sum_gradients", "clipping")
    def sum_once(original: Any, optimizer: Any, pairs: Any) -> Any:
        """If nothing has changed the clipped gradients, their sum is known already."""
        pairs, (shares, sums) = list(pairs), vars(_replica).pop("clipped", ((), ()))
        if [id(gradient) for gradient, _ in pairs] != [id(share) for share in shares]:
            return original(optimizer, pairs)
        return [(total, variable) for total, (_, variable) in zip(sums, pairs)]


def _take_averages(optimizer: Any, variables: Any) -> None:
    for variable, average in zip(variables, optimizer._model_variables_moving_average):
        if average is not None:
            variable.assign(average)


def _repair_accumulation() -> None:
    @_replace(keras.optimizers.Optimizer, "_backend_apply_gradients", "accumulation")
    def accumulate(original: Any, optimizer: Any, grads: Any, trainable_variables: Any) -> Any:
        """Keras decides inside each replica whether to step, and the replicas then cannot meet."""
        steps, variables = optimizer.gradient_accumulation_steps, trainable_variables
        in_a_replica = tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context()
        if not (steps and in_a_replica):
            return original(optimizer, grads, variables)
        kept = [
            optimizer._accumulated_gradients[optimizer._get_variable_index(v)] for v in variables
        ]
        # Keras keeps a share on each replica. Equal shares let one saved copy stand for all.
        shares = _summed(tf.convert_to_tensor(each) / _replicas() for each in grads)
        totals = [share + total for share, total in zip(shares, kept)]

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


def _repair_averages() -> None:
    @_replace(keras.optimizers.Optimizer, "_overwrite_model_variables_with_average_value", "ema")
    def overwrite_own_copy(original: Any, optimizer: Any, variables: Any) -> None:
        """Keras overwrites all replicas' weights from inside one replica's cond."""
        (original if _replicas() == 1 else _take_averages)(optimizer, variables)


def _repair_loss_scaling() -> None:
    @_replace(keras.optimizers.LossScaleOptimizer, "check_finite", "overflow")
    def check_every_replica(original: Any, optimizer: Any, grads: Any) -> Any:
        """Keras asks only the first replica, so another's overflow reaches the weights."""
        finite = original(optimizer, grads)
        if not _can_meet():
            return finite
        return tf.equal(_summed([tf.cast(tf.logical_not(finite), "float32")])[0], 0)


def _repair_float8() -> None:
    @_replace(keras.optimizers.Optimizer, "_overwrite_variables_directly_with_gradients", "float8")
    def take_the_largest(original: Any, optimizer: Any, grads: Any, variables: Any) -> Any:
        """A float8 layer's new scales come as gradients, and each replica keeps its own."""
        is_scale = [getattr(each, "overwrite_with_gradient", False) for each in variables]
        if not (any(is_scale) and _can_meet()):
            return original(optimizer, grads, variables)
        grads = [_largest(each) if is_one else each for each, is_one in zip(grads, is_scale)]
        return original(optimizer, grads, variables)


def _repair_summed_losses() -> None:
    from keras.src.trainers.compile_utils import CompileLoss

    if hasattr(CompileLoss, "replicas_repeat_rows"):  # This Keras has the patch.
        return

    @_replace(CompileLoss, "__call__", "summed-on-batch")
    def remember(original: Any, compiled: Any, *arguments: Any, **keywords: Any) -> Any:
        _replica.compiled_loss = compiled
        try:
            return original(compiled, *arguments, **keywords)
        finally:
            vars(_replica).pop("compiled_loss", None)

    def share_the_sum(original: Any, loss: Any, *arguments: Any, **keywords: Any) -> Any:
        """Every replica sums the whole batch, and their gradients are then added up."""
        value = original(loss, *arguments, **keywords)
        # Keras already divides a sum that a layer adds, or that is part of each row's loss.
        given = getattr(getattr(_replica, "compiled_loss", None), "_flat_losses", None) or ()
        if not (_all_see_one_batch() and any(loss is each.loss for each in given)):
            return value
        share = value / _replicas()
        if loss.reduction in (None, "none"):  # Only its gradients are summed, and not its log.
            return share + tf.stop_gradient(value - share)
        return share if loss.reduction == "sum" else value

    for kind in {each for each in vars(keras.losses).values() if isinstance(each, type)}:
        if "__call__" in vars(kind):
            _replace(kind, "__call__", "summed-on-batch")(share_the_sum)


def _repair_half_precision() -> None:
    from keras.src import ops

    @_replace(ops, "in_top_k", "half-top-k")
    def rank_in_float32(original: Any, targets: Any, predictions: Any, k: Any) -> Any:
        """TensorFlow's operation takes no other type."""
        wide = tf.cast(predictions, "float32") if _is_half(predictions) else predictions
        return original(targets, wide, k)

    @_replace(keras.Model, "_aggregate_additional_loss", "half-penalty")
    def widen(original: Any, model: Any, loss: Any) -> Any:
        """Keras stacks a penalty in half precision with the loss, and raises on one device too."""
        penalty = original(model, loss)
        if model._compile_loss is None or not _is_half(penalty):
            return penalty
        return tf.cast(penalty, model._compile_loss.dtype)

    def widen_first(original: Any, regularizer: Any, x: Any) -> Any:
        """L1 keeps its factor as a float32 tensor, and multiplies without casting it."""
        return original(regularizer, tf.cast(x, regularizer.l1.dtype) if _is_half(x) else x)

    if _is_before("3.14.0"):
        _replace(keras.regularizers.L1, "__call__", "half-penalty")(widen_first)


@contextlib.contextmanager
def _own_losses() -> Iterator[None]:
    """While this replica waits, the others put their added losses in the place of its own."""
    own = {layer: list(layer._losses) for layer in _with_losses}
    yield
    for layer in _with_losses:
        layer._losses[:] = own.get(layer, [])


def _repair_added_losses() -> None:
    @_replace(keras.Layer, "add_loss", "weighted-mean", "synchronized-losses")
    def remember(original: Any, layer: Any, loss: Any) -> Any:
        _with_losses.add(layer)
        return original(layer, loss)

    @_replace(keras.layers.BatchNormalization, "_moments", "synchronized-losses")
    def keep_own(original: Any, layer: Any, *arguments: Any, **keywords: Any) -> Any:
        """The replicas meet in a synchronized batch norm, in the middle of the model's call."""
        meets = layer.synchronized and _replicas() > 1
        with _own_losses() if meets else contextlib.nullcontext():
            return original(layer, *arguments, **keywords)


def _repair_weighted_mean() -> None:
    from keras.src.losses import loss

    def total_of(weights: Any) -> Any:
        """The sum over all replicas, or None where they cannot meet."""
        with _own_losses():
            return _summed([tf.reduce_sum(weights)])[0] if _can_meet() else None

    @_replace(loss, "reduce_values", "weighted-mean")
    def divide_by_all_weights(
        original: Any,
        values: Any,
        sample_weight: Any = None,
        reduction: Any = "sum_over_batch_size",
    ) -> Any:
        """Each replica divides by the weights of its own rows."""
        weighted = reduction == "mean_with_sample_weight" and sample_weight is not None
        is_shared = weighted and values.shape.rank != 0 and _replicas() > 1
        total = total_of(sample_weight) if is_shared else None
        if total is None:
            return original(values, sample_weight, reduction)
        return tf.math.divide_no_nan(tf.reduce_sum(values), tf.cast(total, values.dtype))


def _repair_logged_loss() -> None:
    from keras.src.losses import loss
    from keras.src.trainers.compile_utils import CompileLoss

    @_replace(CompileLoss, "__call__", "unreduced-loss")
    def remember(original: Any, *arguments: Any, **keywords: Any) -> Any:
        _replica.logs_each_output = True
        try:
            value = original(*arguments, **keywords)
        finally:
            vars(_replica).pop("logs_each_output", None)
        if _replicas() > 1 and tf.is_tensor(value) and value.shape.rank:
            _replica.unreduced = value
        return value

    @_replace(loss, "unscale_loss_for_distribution", "unreduced-loss")
    def unscale_what_was_scaled(original: Any, value: Any) -> Any:
        """Keras multiplies the logged loss by the replicas, even if it was never divided."""
        if hasattr(_replica, "logs_each_output") and value.shape.rank:
            return value
        return value if value is vars(_replica).pop("unreduced", None) else original(value)

    @_replace(loss, "reduce_values", "empty-share")
    def reduce_no_rows(
        original: Any,
        values: Any,
        sample_weight: Any = None,
        reduction: Any = "sum_over_batch_size",
    ) -> Any:
        """Where it is known beforehand that a share is empty, Keras leaves its loss unreduced."""
        value = original(values, sample_weight, reduction)
        is_void = _replicas() > 1 and reduction not in (None, "none") and value.shape == (0,)
        return tf.reduce_sum(value) if is_void else value

    @_replace(keras.Model, "_compute_loss", "empty-share")
    def nothing_for_no_rows(
        original: Any, model: Any, x: Any = None, *rest: Any, **named: Any
    ) -> Any:
        """A loss that takes the mean of no rows is NaN, and the logged loss would stay so."""
        value = original(model, x, *rest, **named)
        if _replicas() == 1 or not tf.is_tensor(value) or value.shape.rank != 0:
            return value
        is_void = tf.logical_and(tf.equal(_rows_in(x), 0), tf.math.is_nan(value))
        return tf.where(is_void, tf.zeros_like(value), value)


def _repair_activity_penalties() -> None:
    def mark(original: Any, regularizer: Any, x: Any) -> Any:
        penalty = original(regularizer, x)
        if _replicas() > 1:
            penalty._summed_by = regularizer
        return penalty

    # A regularizer of the user's own may take a mean, for which Keras's division is right.
    for summing in (keras.regularizers.L1, keras.regularizers.L2, keras.regularizers.L1L2):
        _replace(summing, "__call__", "activity-regularizer")(mark)

    @_replace(keras.Model, "_aggregate_additional_loss", "activity-regularizer")
    def keep_the_sum(original: Any, model: Any, loss: Any) -> Any:
        """The penalty is a sum over this replica's rows, which Keras divides like a mean."""
        regularizer = getattr(loss, "_summed_by", None)
        if regularizer is None or _all_see_one_batch():
            return original(model, loss)
        layers = [
            each for each in model._flatten_layers() if each.activity_regularizer is regularizer
        ]
        is_activity = any(loss is each for layer in layers for each in layer._losses)
        return original(model, _unscaled(loss) if is_activity else loss)


def _results_in(logs: Any) -> list[str]:
    """The names of the logs that a step took from `get_metrics_result` and did not change."""
    results = vars(_replica).pop("results", {})
    if not isinstance(logs, dict):
        return []
    return [name for name, value in results.items() if logs.get(name) is value]


def _repair_empty_extremes() -> None:
    from keras.src import backend

    def as_in_a_graph(original: Any, x: Any, *arguments: Any, **keywords: Any) -> Any:
        """Keras refuses the largest or smallest value of an empty tensor, if it runs eagerly."""
        has_no_rows = tf.is_tensor(x) and tf.executing_eagerly() and x.shape[:1] == (0,)
        if has_no_rows and _replicas() > 1:
            original = tf.function(original, autograph=False)
        return original(x, *arguments, **keywords)

    for name in ("max", "min"):
        _replace(getattr(backend, "ops", backend).numpy, name, "empty-max")(as_in_a_graph)


def _repair_counts() -> None:
    names = ("batch-counts", "on-batch-counts", "test-on-batch")

    @_replace(keras.Model, "get_metrics_result", *names)
    def remember(original: Any, model: Any) -> Any:
        results = original(model)
        if _replicas() > 1:
            _replica.results = dict(results)
        return results

    def counted_once(model: Any, step_function: Any, data: Any) -> Any:
        """Where all replicas see the same rows, only the first may count them."""
        values = [each.value for each in model.metrics_variables]
        sums = [each for each in values if each.aggregation == tf.VariableAggregation.SUM]
        shares = [
            each for each in sums if each.synchronization == tf.VariableSynchronization.ON_READ
        ]
        before = [tf.identity(each.read_value()) for each in shares]
        logs = step_function(data)
        for share, kept in zip(shares, before):
            share.assign(tf.where(_is_first(), share.read_value(), kept))
        return logs

    @_replace(keras.Model, "_make_function", *names)
    def read_all_replicas(original: Any, model: Any, step_function: Any) -> Any:
        """Keras logs the mean of the replicas' own results, which for a count is one Nth of it."""
        strategy = model.distribute_strategy
        across_workers = isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
        if not (across_workers or _is_on_one_machine(strategy)):
            return original(model, step_function)
        on_batch = "on-batch-counts" if _trains(model, step_function) else "test-on-batch"

        def step(data: Any) -> Any:
            one_batch = _all_see_one_batch()
            if (on_batch if one_batch else "batch-counts") not in _active:
                return step_function(data)
            logs = counted_once(model, step_function, data) if one_batch else step_function(data)
            if not (logged := _results_in(logs)):
                return logs
            context = tf.distribute.get_replica_context()
            results = context.merge_call(lambda strategy: model.get_metrics_result())
            return {**logs, **{name: results[name] for name in logged}}

        return original(model, _standing_for(step_function, step))


def _average_statistics(layers: list[Any], inputs: Any) -> None:
    """Give each replica the mean of all replicas' moving statistics, weighted by their rows."""
    names = ("moving_mean", "moving_variance", "moving_stddev", "renorm_mean", "renorm_stddev")
    own = (layer for layer in dict.fromkeys(layers) if layer.trainable and not layer.synchronized)
    found = (getattr(layer, name, None) for layer in own for name in names)
    variables = [each for each in found if isinstance(each, keras.Variable)]
    if not (variables and _can_meet()):
        return
    rows = tf.cast(_rows_in(inputs), "float32")
    values = [tf.convert_to_tensor(each.value) for each in variables]
    total, *sums = _summed([rows, *(tf.cast(rows, each.dtype) * each for each in values)])
    for variable, value, weighted in zip(variables, values, sums):
        variable.assign(tf.where(total > 0, weighted / tf.cast(total, value.dtype), value))


def _repair_batch_norm() -> None:
    """Each replica keeps its own moving statistics, and only the first one's are read."""
    BatchNormalization = keras.layers.BatchNormalization
    # The replicas never meet inside a layer's call: a layer's added losses are shared between
    # their threads, and one replica would get the other's.

    @_replace(BatchNormalization, "_moments", "empty-share", "moving-statistics")
    def skip_empty_shares(original: Any, layer: Any, inputs: Any, mask: Any) -> Any:
        """A last batch can leave a replica without rows, and the mean of no rows is NaN."""
        moments = original(layer, inputs, mask)
        if _replicas() == 1 or layer.synchronized:
            return moments
        moving = (layer.moving_mean, layer.moving_variance)
        return tuple(
            tf.where(tf.size(inputs) > 0, seen, tf.cast(kept.value, seen.dtype))
            for seen, kept in zip(moments, moving)
        )

    @_replace(keras.Model, "_make_function", "moving-statistics")
    def average_after_the_step(original: Any, model: Any, step_function: Any) -> Any:
        if model.distribute_strategy.num_replicas_in_sync == 1 or not _trains(model, step_function):
            return original(model, step_function)

        def step(data: Any) -> Any:
            _replica.in_fit = True
            logs = step_function(data)
            layers = [
                each for each in model._flatten_layers() if isinstance(each, BatchNormalization)
            ]
            _average_statistics(layers, data)
            return logs

        return original(model, _standing_for(step_function, step))

    @_replace(BatchNormalization, "call", "moving-statistics")
    def remember(
        original: Any, layer: Any, inputs: Any, training: Any = None, mask: Any = None
    ) -> Any:
        """In a loop of the user's own, the optimizer is the first place at which replicas meet."""
        # In eager code, a Python `if` may let only some of the replicas get here.
        is_traced = _replicas() > 1 and not tf.executing_eagerly()
        if is_traced and training is True and not hasattr(_replica, "in_fit"):
            vars(_replica).setdefault("called", []).append((layer, tf.identity(inputs)))
        return original(layer, inputs, training, mask)

    def average_and_apply(original: Any, *arguments: Any, **keywords: Any) -> Any:
        graph = tf.compat.v1.get_default_graph()
        called = [pair for pair in vars(_replica).pop("called", ()) if pair[1].graph is graph]
        _average_statistics([layer for layer, _ in called], [inputs for _, inputs in called])
        return original(*arguments, **keywords)

    for optimizer in (keras.optimizers.Optimizer, keras.optimizers.LossScaleOptimizer):
        _replace(optimizer, "apply", "moving-statistics")(average_and_apply)


class _NotForXla(Exception):
    """Why a step cannot be compiled for one replica alone."""


def _refuse(reason: str) -> Callable[..., Any]:
    def refuse(*arguments: Any, **keywords: Any) -> Any:
        raise _NotForXla(reason)

    return refuse


class _CompiledStep:
    """One replica's step under XLA. The optimizer needs all replicas, so it runs afterwards."""

    def __init__(self, model: Any, step_function: Any) -> None:
        self._model, self._step_function = model, step_function
        self._updates: list[tuple[Callable[..., Any], Any]] = []
        self._gradients: list[Any] = []
        self._first_update: int | None = None
        self._logged: list[str] = []
        self.function = tf.function(self._trace, jit_compile=True, autograph=False)

    def run(self, data: Any) -> Any:
        """Run the step, apply its gradients, and return its logs."""
        logs, gradients = self.function.get_concrete_function(data)(data)
        for (apply, variables), grads in zip(self._updates, gradients):
            apply(grads, variables)
        if not self._logged:
            return logs
        results = self._model.get_metrics_result()
        return {**logs, **{name: results[name] for name in self._logged}}

    def put_off(self, apply: Any, optimizer: Any, grads: Any, variables: Any) -> None:
        """Keep a call of the optimizer for later."""
        if not optimizer.built:
            raise _NotForXla("its optimizer is not built yet; call `optimizer.build` first")
        self._updates.append((functools.partial(apply, optimizer), variables))
        self._gradients.append(list(grads))
        if tf.compat.v1.get_default_graph() is not self._graph:
            raise _NotForXla("it calls the optimizer inside a function, a cond or a loop")
        if self._first_update is None:
            self._first_update = len(self._graph.get_operations())

    def _trace(self, data: Any) -> Any:
        self._graph = tf.compat.v1.get_default_graph()
        self._updates, self._gradients, self._first_update = [], [], None
        _replica.compiling = self
        try:
            logs = self._step_function(data)
        finally:
            del _replica.compiling
        self._logged = _results_in(logs)
        if self._first_update is not None:
            self._require_only_metrics(self._graph.get_operations()[self._first_update :])
        return logs, self._gradients

    def _require_only_metrics(self, operations: Any) -> None:
        """Anything else that follows the optimizer's call would see the weights from before it."""
        used = {each.ref() for operation in operations for each in operation.inputs}
        handles = {each for each in used if each.deref().dtype == tf.resource}
        metrics = {each.value.handle.ref() for each in self._model.metrics_variables}
        for outer, inner in self._graph.captures:
            if inner.ref() in handles and outer.ref() not in metrics:
                raise _NotForXla("it uses the weights again after calling the optimizer")


def _try_xla(model: Any, step_function: Any, replica: int, share: Any) -> None:
    """Raise unless XLA compiles the step for this share. Nothing runs, so nothing is changed.

    A failure in the middle of a real step would leave some replicas updated and others not.
    """
    strategy = model.distribute_strategy
    device = strategy.extended.worker_devices[replica]
    alone = tf.distribute.ReplicaContext(strategy, replica)
    alone.merge_call = alone.all_reduce = alone.all_gather = _refuse(
        "the replicas exchange values in the middle of it"
    )
    no_variables = tf.variable_creator_scope(_refuse("it makes variables; build the model first"))
    with strategy.scope(), alone, tf.device(device), no_variables:
        function = _CompiledStep(model, step_function).function
        captured = function.get_concrete_function(share).captured_inputs
        for handle in (each for each in captured if each.dtype == tf.resource):
            if handle.device != device or not hasattr(handle, "_distributed_container"):
                raise _NotForXla("it uses a variable or a table that is on another device")
        with warnings.catch_warnings():  # Without `device_name`, it would draw a random number.
            warnings.filterwarnings("ignore", "device_name is being deprecated")
            function.experimental_get_compiler_ir(share)(stage="optimized_hlo", device_name=device)


def _xla_accepts(model: Any, step_function: Any, replica: int, share: Any) -> bool:
    """Whether XLA compiles the step for a share like this one. If not, warn."""
    with ThreadPoolExecutor(1) as thread:  # Keras keeps some state for each thread.
        problem = thread.submit(_try_xla, model, step_function, replica, share).exception()
    if problem:
        warnings.warn(f"This step runs without XLA: {str(problem)[:500]}", stacklevel=2)
    return problem is None


def _without_xla(make: Any, model: Any, *arguments: Any, **keywords: Any) -> Any:
    asked, model._jit_compile = model._jit_compile, False
    try:
        return make(model, *arguments, **keywords)
    finally:
        model._jit_compile = asked


def _put_off_updates() -> None:
    def put_off(original: Any, optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
        if not hasattr(_replica, "compiling"):
            return original(optimizer, grads, trainable_variables)
        return _replica.compiling.put_off(original, optimizer, grads, trainable_variables)

    for optimizer in (keras.optimizers.Optimizer, keras.optimizers.LossScaleOptimizer):
        _replace(optimizer, "apply", "xla")(put_off)


def _repair_xla() -> None:
    _put_off_updates()

    @_replace(keras.Model, "_make_function", "xla")
    def compile_each_replica(original: Any, model: Any, step_function: Any) -> Any:
        """Keras compiles all replicas as one program, which cannot span several devices."""
        strategy = model.distribute_strategy
        if not (_is_on_one_machine(strategy) and model.jit_compile) or model.run_eagerly:
            return original(model, step_function)

        def step(data: Any) -> Any:
            return _CompiledStep(model, step_function).run(data)

        compiled = _without_xla(original, model, _standing_for(step_function, step))
        plain = _without_xla(original, model, step_function)
        verdicts: dict[Any, bool] = {}

        def compiles(batch: Any) -> bool:
            for replica, share in enumerate(strategy.experimental_local_results(batch)):
                parts = tf.nest.flatten(share, expand_composites=True)
                kind = tuple(
                    (getattr(each, "dtype", None), *getattr(each, "shape", ())) for each in parts
                )
                if kind not in verdicts:
                    verdicts[kind] = _xla_accepts(model, step_function, replica, share)
                    model._jit_compile = any(verdicts.values())
                if not verdicts[kind]:
                    return False
            return True

        def run_some(iterator: Any) -> Any:
            batches = _next_batches(model, iterator)
            accepted = model.jit_compile and all(map(compiles, batches))
            return (compiled if accepted else plain)(iter(batches))

        return run_some


def _keep_xla_on() -> None:
    from keras.src.trainers import trainer

    @_replace(trainer, "_uses_multi_replica_tf_distribute", "xla")
    def is_beyond_repair(original: Any, model: Any) -> Any:
        """Keras switches XLA off. That must stay so for a model that compiles its own steps."""
        makers = ("make_train_function", "make_test_function", "make_predict_function")
        repairable = _is_on_one_machine(model.distribute_strategy)
        return original(model) and (not repairable or _overrides(model, *makers))

    @_replace(keras.Model, "make_predict_function", "xla")
    def predict_as_before(original: Any, model: Any, *arguments: Any, **keywords: Any) -> Any:
        if not _is_on_one_machine(model.distribute_strategy):
            return original(model, *arguments, **keywords)
        return _without_xla(original, model, *arguments, **keywords)


def _install() -> None:
    if keras.__version__ not in MEASURED:
        warnings.warn(
            f"keras_repairs does nothing on Keras {keras.__version__}. "
            f"It was measured on the releases from {MEASURED[0]} to {MEASURED[-1]}.",
            stacklevel=3,
        )
    elif keras.backend.backend() == "tensorflow" and not _installed:
        _repair_building()
        _repair_building_in_a_step()
        _repair_uneven_shares()
        _repair_workers()
        _repair_steps_per_execution()
        _repair_noise()
        _repair_unseeded_noise()
        _repair_clipping()
        _repair_accumulation()
        _repair_loss_scaling()
        _repair_float8()
        _repair_summed_losses()
        _repair_half_precision()
        _repair_added_losses()
        _repair_weighted_mean()
        _repair_logged_loss()
        _repair_empty_extremes()
        _repair_counts()
        _repair_batch_norm()
        if _is_before("3.14.0"):
            _repair_activity_penalties()
        if _is_before("3.16.0"):
            _repair_averages()
            _repair_last_step()
        else:
            _keep_xla_on()
        _repair_xla()  # After the others, so that what they add to a step stays outside XLA.
        _repair_single_batches()
        _active.update(_installed)


_install()
