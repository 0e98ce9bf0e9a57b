# /// script
# [tool.kerasect]
# means = "Several replicas do not train what one replica trains."
# role = "feature"
# variants-in = "parity_features"
# order = 7
# ///
"""N replicas must train what one replica trains, whichever feature is used.

Each public function in parity_features/ is a variant. It is trained twice from the same weights on
the same batches, without a strategy and with one. Then everything that can be read is compared,
with the readings and the comparer of `audit`. No step is undone, so faults that build up are seen.
"""

import importlib
import math
import os
import sys
import tempfile
from pathlib import Path

import probekit
import keras
import numpy as np
import parity_features
from parity_features._case import BATCH, ON_TENSORFLOW, Case

if "_kerasect" not in sys.modules:  # It is run by hand, from a clone.
    sys.path.append(str(Path(__file__).resolve().parents[1] / "src/kerasect"))
    sys.modules["_kerasect"] = importlib.import_module("inside")
from _kerasect.readings import WIDTH, Reading, paired
from _kerasect.training import sketches

# What a version raises, on one replica, for a class, an argument or an input that it does not know.
LACKS = (AttributeError, ImportError, NotImplementedError, TypeError, ValueError)
if probekit.backend() == "torch":
    LACKS += (RuntimeError,)  # PyTorch raises it where the others raise ValueError.
# How Keras refuses, by design, the inputs that it cannot deal out to processes.
ONLY_DATASETS = "the data must be provided as a `tf.data.Dataset`"


def train(run: probekit.Run, scope, feature) -> tuple[Case, dict[str, list[Reading]], bool]:
    """Return the case, its readings by check, and whether it has learned what it should."""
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
    state = sketches.variables_of(model.optimizer)
    ways = (lambda variable: variable.numpy(), lambda variable: spread(run, variable))
    readings = {
        "weights": list(sketches.of_variables("weight", model.weights, *ways)),
        "optimizer state": list(sketches.of_variables("weight", state, *ways)),
        "logs": list(sketches.of_values("log", logs)),
        "predictions": list(sketches.of_values("prediction", predictions)),
    }
    return case, readings, moved or not case.learns


def spread(run: probekit.Run, variable) -> float:
    """The largest difference between two replicas' copies of a variable."""
    if ON_TENSORFLOW:
        return importlib.import_module("_kerasect.training.on_tensorflow").spread(variable)
    return np.nan_to_num(np.ptp(np.float64(run.copies(variable)), axis=0)).max(initial=0)


def compare(run: probekit.Run, what: str, right: list, seen: list, tolerance: float) -> None:
    """Fail the check of this name at the first reading that differs."""
    ours, theirs = ([reading.key for reading in side] for side in (seen, right))
    run.check(f"wrong {what}", sorted(ours) == sorted(theirs), f"{ours} against {theirs}")
    for pair in paired(right, seen, tolerance=tolerance):
        where = f"{what} {pair.either.key}".strip()
        if not math.isfinite(pair.right.size):
            raise probekit.Verdict("error", f"the right value of {where} is not finite")
        if pair.excess > 1:
            expected, saw, verb = pair.numbers(WIDTH)
            if verb == "is":
                run.observe(where=where, expected=expected, seen=saw)
            run.check(f"wrong {what}", False, f"{where} {pair.in_words('on one replica', WIDTH)}")


def probe(run: probekit.Run) -> None:
    if run.is_control:
        return  # A failure comes only after one replica has trained, and has matched arithmetic.
    if BATCH % run.replicas:
        run.skip(f"{BATCH} rows do not split evenly")
    feature = parity_features.find(run.variant)
    run.scope()  # The devices must be arranged before anything is computed.
    try:
        case, one, has_learned = train(run, run.plain_scope, feature)
    except LACKS as problem:
        reason = str(problem).strip().partition("\n")[0][:100]
        run.unsupported(f"not on one replica either: {type(problem).__name__}: {reason}")
    if not has_learned:
        run.unsupported("one replica does not train with it")
    for weight, truth in zip(case.model.weights, case.arithmetic or ()):
        if not np.allclose(weight.numpy(), truth, atol=1e-5):
            run.unsupported("one replica does not give what arithmetic gives")

    try:
        trained, several, _ = train(run, run.scope, feature)
    except ValueError as problem:
        if probekit.processes() > 1 and ONLY_DATASETS in str(problem):
            run.unsupported("with a process for each replica, Keras takes only datasets")
        raise
    spreads = [each.spread for side in several.values() for each in side if each.has_diverged]
    run.check("diverged", not spreads, f"the replicas' copies differ by {max([0, *spreads]):.7g}")
    for what in case.compared:
        compare(run, what, one[what], several[what], case.tolerance)
    run.check_mirrored(trained.model)
    run.observe(values_compared=sum(each.count for what in case.compared for each in one[what]))


if __name__ == "__main__":
    probekit.main(probe)
