"""The kinds of input that fit takes."""

import itertools

import probekit
import keras
import numpy as np

from ._case import (
    BATCH,
    ENDLESS,
    ROWS,
    TOKENS,
    Case,
    X,
    Y,
    batches,
    needs_tensorflow,
    network,
    ops,
    tf,
)

WORDS = np.array([["red"], ["blue"], ["green"]] * (ROWS // 3))


def _lookup():
    needs_tensorflow("string tensors")
    return keras.layers.StringLookup(vocabulary=["red", "blue"], output_mode="multi_hot")


def _from(data, model) -> Case:
    """For inputs that only a dataset can hold."""
    return Case(model, x=data, predict_on=data.map(lambda x, y: x))


def dataset_of_unknown_length():
    needs_tensorflow("tf.data")
    return Case(x=batches().filter(lambda x, y: True))


def distributed_dataset():
    needs_tensorflow("distributed datasets")
    data = tf.distribute.get_strategy().experimental_distribute_dataset(batches(times=ENDLESS))
    return Case(x=[data], train=lambda case, model: _steps(case, model, data))


def generator():
    """Its batches are alike, since looking ahead may use some up."""
    rows = itertools.repeat((X[:BATCH], Y[:BATCH]))
    return Case(x=[None], train=lambda case, model: _steps(case, model, (each for each in rows)))


def finite_generator():
    """Every batch must be trained on, though Keras looks ahead to learn their shapes."""
    rows = ((X[at : at + BATCH], Y[at : at + BATCH]) for at in (0, BATCH) * 3)
    return Case(x=rows)


def _steps(case, model, data) -> dict:
    return model.fit(data, steps_per_epoch=4, shuffle=False, verbose=0).history


def py_dataset():
    size = BATCH // probekit.processes()  # Keras deals whole items out to processes.

    class Rows(keras.utils.Sequence):
        def __len__(self):
            return ROWS // size

        def __getitem__(self, index):
            return X[index * size :][:size], Y[index * size :][:size]

    return Case(x=Rows())


def named_inputs():
    inputs = {"left": keras.Input((3,), name="left"), "right": keras.Input((1,), name="right")}
    joined = keras.layers.Concatenate()([inputs["left"], inputs["right"]])
    model = keras.Model(inputs, keras.layers.Dense(2)(joined))
    return Case(model, x={"left": X[:, :3], "right": X[:, 3:]})


def boolean_input():
    to_float = keras.layers.Lambda(lambda x: ops.cast(x, "float32"), output_shape=(4,))
    return Case(network(to_float, dtype="bool"), x=X > 0)


def string_input():
    model = network(_lookup(), shape=(1,), dtype="string")
    return _from(batches(WORDS, Y), model)


def strings_in_the_dataset():
    """The way round for string inputs: look them up before they reach the model."""
    lookup = _lookup()
    data = batches(WORDS, Y).map(lambda words, y: (tf.cast(lookup(words), "float32"), y))
    return _from(data, network(shape=(3,)))


def sparse_input():
    needs_tensorflow("tf.sparse tensors")
    inputs = keras.Input((4,), sparse=True)
    data = batches(X * (X > 0), Y).map(lambda x, y: (tf.sparse.from_dense(x), y))
    return _from(data, keras.Model(inputs, keras.layers.Dense(2)(inputs)))


def varying_lengths():
    """Each batch is padded to its own length, and the mask ends before the loss."""
    padded = TOKENS * (np.arange(3) <= np.arange(ROWS)[:, None] % 3)
    front = (keras.layers.Embedding(8, 2, mask_zero=True), keras.layers.GlobalAveragePooling1D())
    return Case(network(*front, shape=(None,), dtype="int32"), x=padded.astype("int32"))
