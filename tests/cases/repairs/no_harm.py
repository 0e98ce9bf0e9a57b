"""Whatever plain Keras trains right on two replicas, it must train the same with the repairs.

Usage: no_harm.py PROBES REPAIRS K/N [APPLICATION...]. It takes every Nth of the parity variants
crossed with the repaired features, starting at the Kth, and then the named applications.
"""

import functools
import importlib
import itertools
import sys

probes, repairs, share, *applications = sys.argv[1:]
sys.path[:0] = [probes, repairs]

import keras
import keras_repairs
import numpy as np
import parity
import parity_features
import probekit
from parity_features import _case

paired = importlib.import_module("_kerasect.traces.readings").paired

keras_repairs.without("shared-noise")  # It changes the masks on purpose; mended/noise.py judges it.
EVERY = keras_repairs.active()
assert len(EVERY) >= 10, EVERY
run = probekit.Run(2, "logical-cpu", None)
strategy = run.strategy()


def setting(name, value):
    def change(case):
        inner = getattr(case.optimizer, "inner_optimizer", case.optimizer)
        if not (inner.clipnorm or inner.global_clipnorm or inner.clipvalue or inner.built):
            setattr(inner, name, value)
    return change


def loss_scaling(case):
    if not hasattr(case.optimizer, "inner_optimizer"):
        case.optimizer = keras.optimizers.LossScaleOptimizer(case.optimizer, initial_scale=4.0)


def weighted_mean(case):
    if case.loss == "mse" and case.x is _case.X:
        case.loss = keras.losses.MeanSquaredError(reduction="mean_with_sample_weight")
        case.fit = {"sample_weight": np.full(_case.ROWS, 2, "float32"), **case.fit}


def batch_norm(case):
    if type(case.model) is keras.Sequential and case.model.built:
        first = keras.Input(batch_shape=case.model.input_shape, dtype=case.model.inputs[0].dtype)
        case.model = keras.Sequential([first, *case.model.layers, keras.layers.BatchNormalization()])


def steps_per_execution(case):
    case.compile = {"steps_per_execution": 2, **case.compile}


def predict_on_batch(case):
    if case.x is _case.X:
        case.predictions = lambda: case.model.predict_on_batch(_case.X)


# Limits that are never reached leave plain Keras right, so that there is something to compare.
FEATURES = {
    "clipnorm": setting("clipnorm", 1e4),
    "global_clipnorm": setting("global_clipnorm", 1e4),
    "clipvalue": setting("clipvalue", 1e4),
    "accumulation": setting("gradient_accumulation_steps", 2),
    **{each.__name__: each for each in (loss_scaling, weighted_mean, batch_norm, steps_per_execution, predict_on_batch)},
}


def readings(feature, scope, repaired):
    """Every value of one training by name, or the exception that it raised."""
    keras_repairs.only(*EVERY if repaired else ())
    try:
        case, (snapshot,), _ = parity.train(scope, feature)
    except Exception as problem:
        return problem
    trainable = {each.path for each in case.model.trainable_weights}
    kept = (each for each in snapshot.readings if parity.CHECKS[each.kind] in case.compared)
    seen = {f"{each.kind} {each.key}": each for each in kept}
    seen |= {f"trained {each.key}": each for each in snapshot.readings if each.kind == "weight" and each.name in trainable}
    return {name: (each, case.tolerance) for name, each in seen.items()}


def agree(name, one, other):
    right, tolerance = one[name]
    return name in other and np.isfinite(right.size) and paired([right], [other[name][0]], tolerance=tolerance)[0].excess <= 1


@functools.cache
def is_right_alone(variant):
    feature = parity_features.find(variant)
    one, two = (readings(feature, scope, False) for scope in (run.plain_scope, strategy.scope))
    return isinstance(one, dict) and isinstance(two, dict) and all(agree(name, one, two) for name in one)


def where_keras_raises(feature):
    """The repairs make it train, and must not trade the error for wrong weights."""
    one, repaired = readings(feature, run.plain_scope, False), readings(feature, strategy.scope, True)
    if isinstance(one, Exception) or isinstance(repaired, Exception):
        return [], 0
    trained = [name for name in one if name.startswith("trained")]
    return [name for name in trained if not agree(name, one, repaired)], len(trained)


def harm(feature, variant, has_batch_norm):
    """What the repairs make worse, and how many values were compared."""
    plain = readings(feature, strategy.scope, False)
    if isinstance(plain, Exception):
        return where_keras_raises(feature) if variant and is_right_alone(variant) else ([], 0)
    repaired = readings(feature, strategy.scope, True)
    if isinstance(repaired, Exception):
        return [f"raises {repaired!r}"[:300]], 1
    changed = [name for name in plain if np.isfinite(plain[name][0].size) and not agree(name, plain, repaired)]
    if not changed:
        return [], len(plain)
    one = readings(feature, run.plain_scope, False)
    one = {} if isinstance(one, Exception) else one
    was_right = [name for name in changed if name in one and agree(name, one, plain) and not agree(name, one, repaired)]
    # Batch norm rightly trains other weights on two replicas than on one, so plain Keras is the truth.
    other_weights = [name for name in changed if has_batch_norm and name.startswith("trained")]
    lost = [name for name in changed if name in repaired and not np.isfinite(repaired[name][0].size)]
    return was_right + other_weights + lost, len(plain)


def crossed(variant, change):
    def feature():
        case = parity_features.find(variant)()
        change(case)
        return case
    return feature


def application(name):
    def feature():
        model = getattr(keras.applications, name)(weights=None, input_shape=(32, 32, 3), classes=2, classifier_activation=None)
        images = np.random.default_rng(0).uniform(0, 255, (_case.BATCH, 32, 32, 3)).astype("float32")
        step = lambda case, model: model.fit(images, _case.Y[: _case.BATCH], batch_size=_case.BATCH, shuffle=False, verbose=0).history
        return _case.Case(model, keras.optimizers.SGD(1e-3, clipnorm=1e9), train=step, compared=("weights", "logs"), arithmetic=[])
    return feature


variants = [name for module in parity_features.MODULES for name, value in vars(module).items()
            if getattr(value, "__module__", "") == module.__name__ and name[0].islower()]
# In these, plain Keras is wrong in the trained weights, and the repairs change them on purpose.
MENDED = {"clipnorm", "global_clipnorm", "clipvalue", "sparse_gradients_clipped", "loss_scale_overflow",
          "reduction_mean_with_sample_weight", "finite_generator", "generator"}
start, count = map(int, share.split("/"))
pairs = list(itertools.product(variants, FEATURES))[start - 1 :: count]
if start == 1:  # A layer's added losses are shared between the replicas' threads.
    pairs += [("add_loss", "batch_norm"), ("add_loss", "weighted_mean"), ("sparse_gradients_adam", "clipnorm")]
trainings = [(f"{v} with {f}", crossed(v, FEATURES[f]), v, f == "batch_norm" and v not in MENDED) for v, f in pairs]
trainings += [(name, application(name), None, True) for name in applications]
harmed, compared = {}, 0
for title, *training in trainings:
    found, values = harm(*training)
    print(title, found or f"{values} values", flush=True)
    harmed |= {title: found} if found else {}
    compared += bool(values)
print(f"{compared} of {len(trainings)} trainings could be compared")
assert compared > len(trainings) / 2 and not harmed, harmed
