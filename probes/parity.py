# /// script
# [tool.kerasect]
# means = "Several replicas do not train what one replica trains."
# role = "feature"
# variants-in = "parity_features"
# order = 7
# ///
"""N replicas must train what one replica trains, whichever feature is used.

Each public function in parity_features/ is a variant. It is trained twice from the same weights on
the same batches, without a strategy and with one. The recorder of `audit` then reads all that
each training has left, and its comparer judges. No step is undone, so faults that build up show.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

import probekit
import keras
import numpy as np
import parity_features
from parity_features._case import BATCH, Case

if "_kerasect" not in sys.modules:  # It is run by hand, from a clone.
    sys.path.append(str(Path(__file__).resolve().parents[1] / "src/kerasect"))
    sys.modules["_kerasect"] = importlib.import_module("inside")
from _kerasect.traces.comparing import compare
from _kerasect.training.recorder import Recorder

# What a version raises, on one replica, for a class, an argument or an input that it does not know.
LACKS = (AttributeError, ImportError, NotImplementedError, TypeError, ValueError)
if probekit.backend() == "torch":
    LACKS += (RuntimeError,)  # PyTorch raises it where the others raise ValueError.
# How Keras refuses, by design, the inputs that it cannot deal out to processes.
ONLY_DATASETS = "the data must be provided as a `tf.data.Dataset`"
# The checks in their order, by the kind of difference that fails each.
CHECKS = {
    "weight": "weights",
    "optimizer": "optimizer state",
    "log": "logs",
    "prediction": "predictions",
}


def train(scope, feature) -> tuple[Case, list, bool]:
    """Return the case, its trace, and whether it has learned what it should."""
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
    trace = []
    recorder = Recorder(keras, probekit.backend(), trace.append)
    recorder.training(model, logs if "logs" in case.compared else None, predictions)
    return case, trace, moved or not case.learns


def judge(run: probekit.Run, case: Case, one: list, several: list) -> None:
    """Fail the first check that a difference between the two traces belongs to."""
    found = compare(one, several, [], "on one replica", case.tolerance)
    first = {each.kind: each for each in reversed(found.differences)}
    if "copies" in first:
        run.check("diverged", False, first["copies"].text)
    for kind, what in CHECKS.items():
        if what in case.compared and (wrong := first.get(kind)):
            if wrong.quantity == "value":
                where = f"{what} {wrong.name}".strip()
                run.observe(where=where, expected=wrong.one, seen=wrong.several)
            run.check(f"wrong {what}", False, wrong.text)
    if not found.compared:
        raise probekit.Verdict("error", " ".join(found.notes))


def probe(run: probekit.Run) -> None:
    if run.is_control:
        return  # A failure comes only after one replica has trained, and has matched arithmetic.
    if BATCH % run.replicas:
        run.skip(f"{BATCH} rows do not split evenly")
    feature = parity_features.find(run.variant)
    run.scope()  # The devices must be arranged before anything is computed.
    try:
        case, one, has_learned = train(run.plain_scope, feature)
    except LACKS as problem:
        reason = str(problem).strip().partition("\n")[0][:100]
        run.unsupported(f"not on one replica either: {type(problem).__name__}: {reason}")
    if not has_learned:
        run.unsupported("one replica does not train with it")
    for weight, truth in zip(case.model.weights, case.arithmetic or ()):
        if not np.allclose(weight.numpy(), truth, atol=1e-5):
            run.unsupported("one replica does not give what arithmetic gives")

    try:
        trained, several, _ = train(run.scope, feature)
    except ValueError as problem:
        if probekit.processes() > 1 and ONLY_DATASETS in str(problem):
            run.unsupported("with a process for each replica, Keras takes only datasets")
        raise
    judge(run, case, one, several)
    run.check_mirrored(trained.model)
    run.observe(values_compared=sum(each.count for each in one[0].readings))


if __name__ == "__main__":
    probekit.main(probe)
