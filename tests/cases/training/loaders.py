"""Loads in parallel in two ways, and looks up the logs of an epoch that an audit never reaches."""

import keras
import numpy as np
import tensorflow as tf

x = np.random.default_rng(0).normal(size=(48, 3)).astype("float32")


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        rows = x[8 * index : 8 * index + 8]
        return rows, rows[:, :1]


def noisy(row):
    return row + tf.raw_ops.RandomUniform(shape=[3], dtype=tf.float32, seed=1), row[:1]


model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
print(model.fit(Batches(workers=2), epochs=10).history["loss"][9])
model.fit(tf.data.Dataset.from_tensor_slices(x).map(noisy, num_parallel_calls=8).batch(8))
