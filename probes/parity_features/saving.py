"""Saving under a strategy, and going on from the file."""

import contextlib

import probekit
import keras

from ._case import ON_TENSORFLOW, Case, fit, scope_of, sgd


def _resuming(save, load) -> Case:
    """With momentum, so that losing the optimizer's state would show."""

    def train(case, model):
        fit(case, model)
        save(model)
        with scope_of(model):
            case.model = load(model)
        return fit(case, case.model)

    return Case(optimizer=sgd(momentum=0.9), train=train)


def _fresh_copy(model):
    copy = keras.models.clone_model(model)
    copy.compile(optimizer=sgd(momentum=0.9), loss="mse", jit_compile=probekit.jit_compile())
    copy.optimizer.build(copy.trainable_weights)
    return copy


@contextlib.contextmanager
def _undistributed():
    """Outside a strategy's scope nothing is distributed, but a distribution has to be lifted."""
    lifted = None if ON_TENSORFLOW else keras.distribution.distribution()
    if lifted:
        keras.distribution.set_distribution(None)
    yield
    if lifted:
        keras.distribution.set_distribution(lifted)


def resume_from_model_file():
    return _resuming(lambda m: m.save("a.keras"), lambda _: keras.models.load_model("a.keras"))


def resume_from_weights_file():
    def load(model):
        copy = _fresh_copy(model)
        copy.load_weights("a.weights.h5")
        return copy

    return _resuming(lambda model: model.save_weights("a.weights.h5"), load)


def load_without_the_strategy():
    def train(case, model):
        fit(case, model)
        model.save("a.keras")
        with _undistributed():
            return {"outputs": keras.models.load_model("a.keras")(case.x)}

    return Case(train=train)


def backup_and_restore():
    class Interrupted(Exception):
        pass

    def interrupt(epoch, logs):
        if epoch == 1:
            raise Interrupted

    def train(case, model):
        stop = keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)
        with contextlib.suppress(Interrupted):
            fit(case, model, callbacks=[keras.callbacks.BackupAndRestore("backup"), stop])
        with scope_of(model):
            case.model = _fresh_copy(model)
        return fit(case, case.model, callbacks=[keras.callbacks.BackupAndRestore("backup")])

    return Case(optimizer=sgd(momentum=0.9), fit={"epochs": 2}, train=train)
