# /// script
# [tool.kerasect]
# means = "Several replicas do not train what one replica trains."
# role = "feature"
# variants-in = "parity_features"
# order = 7
# ///
"""N replicas must train what one replica trains, whichever feature is used.

Each public function in parity_features/ is a variant. It is trained twice from the same weights on
the same batches, without a strategy and with one. Then everything that can be read is compared.
"""

import os
import tempfile

import probekit
import keras
import numpy as np
import parity_features
from parity_features._case import BATCH, ON_TENSORFLOW, Case

# What a version raises, on one replica, for a class, an argument or an input that it does not know.
LACKS = (AttributeError, ImportError, NotImplementedError, TypeError, ValueError)
if probekit.backend() == "torch":
    LACKS += (RuntimeError,)  # PyTorch raises it where the others raise ValueError.
# How Keras refuses, by design, the inputs that it cannot deal out to processes.
ONLY_DATASETS = "the data must be provided as a `tf.data.Dataset`"


def train(run: probekit.Run, scope, feature) -> tuple[Case, dict[str, dict]]:
    """Return the case, and its readings by kind and then by name."""
    keras.utils.set_random_seed(0)
    keras.mixed_precision.set_global_policy("float32")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # For the features that write files.
        try:
            with scope():
                case = feature()
                model = case.compiled()
            start = [weight.numpy() for weight in model.trainable_weights]
            logs = case.train(case, model)
            model = case.model  # A feature that resumes has replaced it.
            predictions = case.predictions()
        finally:
            os.chdir(tempfile.gettempdir())
    moved = any(np.any(a != b.numpy()) for a, b in zip(start, model.trainable_weights))
    state = variables_of(model.optimizer)
    return case, {
        "copies": {"spread": spread(run, [*model.weights, *state])},
        "weights": numbered(model.weights),
        "optimizer state": numbered(state),
        "logs": flattened(logs),
        "predictions": flattened(predictions),
        "progress": {"moved": moved or not case.learns},
    }


def variables_of(optimizer) -> list:
    found = optimizer.variables
    return list(found() if callable(found) else found)  # It is a method in old Keras 2.


def numbered(variables: list) -> dict[str, np.ndarray]:
    """By position: Keras numbers its names anew for each model."""
    return {str(place): np.asarray(variable.numpy()) for place, variable in enumerate(variables)}


def flattened(values, prefix: str = "") -> dict[str, np.ndarray]:
    if isinstance(values, dict):
        parts = (flattened(value, f"{prefix} {name}".strip()) for name, value in values.items())
        return {name: value for part in parts for name, value in part.items()}
    if probekit.backend() == "torch" and keras.ops.is_tensor(values):
        values = keras.ops.convert_to_numpy(values)
    return {} if values is None else {prefix: np.asarray(values)}


def spread(run: probekit.Run, variables: list) -> float:
    """The largest difference between two replicas' copies of a variable."""
    widest = 0.0
    for variable in filter(must_agree, variables):
        copies = [np.float64(each) for each in run.copies(variable)]
        widest = max(widest, np.nan_to_num(np.ptp(copies, axis=0)).max(initial=0))
    return widest


def must_agree(variable) -> bool:
    if not ON_TENSORFLOW:
        return True
    import tensorflow as tf

    held = variable if isinstance(variable, tf.Variable) else variable.value
    # Copies that are averaged when they are read may differ.
    return held.synchronization != tf.VariableSynchronization.ON_READ and held.dtype != tf.string


def compare(run: probekit.Run, kind: str, seen: dict, expected: dict, tolerance: float) -> None:
    run.check(f"wrong {kind}", seen.keys() == expected.keys(), f"{[*seen]} against {[*expected]}")
    for name, right in expected.items():
        ours, right = np.float64(seen[name]), np.float64(right)
        shapes = f"{kind} {name}: expected the shape {right.shape}, saw {ours.shape}"
        run.check(f"wrong {kind}", ours.shape == right.shape, shapes)
        if not np.isfinite(right).all():
            raise probekit.Verdict("error", f"the right value of {kind} {name} is not finite")
        # Relative to the largest element, since a small one may be all rounding.
        error = np.nan_to_num(np.abs(ours - right), nan=np.inf)
        if error.max(initial=0) > tolerance * (np.abs(right).max(initial=0) + 1e-3):
            worst = np.unravel_index(error.argmax(), error.shape)
            run.observe(where=f"{kind} {name}".strip(), expected=right[worst], seen=ours[worst])
            detail = f"{kind} {name}: expected {right[worst]:.7g}, saw {ours[worst]:.7g}"
            run.check(f"wrong {kind}", False, detail)


def probe(run: probekit.Run) -> None:
    if run.is_control:
        return  # A failure comes only after one replica has trained, and has matched arithmetic.
    if BATCH % run.replicas:
        run.skip(f"{BATCH} rows do not split evenly")
    feature = parity_features.find(run.variant)
    run.scope()  # The devices must be arranged before anything is computed.
    try:
        case, one = train(run, run.plain_scope, feature)
    except LACKS as problem:
        reason = str(problem).strip().partition("\n")[0][:100]
        run.unsupported(f"not on one replica either: {type(problem).__name__}: {reason}")
    if not one["progress"]["moved"]:
        run.unsupported("one replica does not train with it")
    if case.arithmetic:
        truth = {str(place): value for place, value in enumerate(case.arithmetic)}
        if not all(np.allclose(one["weights"][n], truth[n], atol=1e-5) for n in truth):
            run.unsupported("one replica does not give what arithmetic gives")

    try:
        trained, several = train(run, run.scope, feature)
    except ValueError as problem:
        if probekit.processes() > 1 and ONLY_DATASETS in str(problem):
            run.unsupported("with a process for each replica, Keras takes only datasets")
        raise
    widest = several["copies"]["spread"]
    run.check("diverged", widest < 1e-6, f"the replicas' copies differ by {widest:.7g}")
    for kind in case.compared:
        compare(run, kind, several[kind], one[kind], case.tolerance)
    run.check_mirrored(trained.model)
    run.observe(values_compared=sum(v.size for kind in case.compared for v in one[kind].values()))


if __name__ == "__main__":
    probekit.main(probe)
