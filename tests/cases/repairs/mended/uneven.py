"""Batches that split unevenly train what they train on one device. Run it with the repairs."""

import keras
import numpy as np
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
layers = keras.layers
x = np.random.default_rng(0).normal(size=(15, 2)).astype("float32")
y = x[:, :1] ** 2


class Penalised(layers.Layer):
    def call(self, inputs):
        self.add_loss(keras.ops.mean(inputs**2))
        return inputs


def from_arrays(model):
    """The last batch has one row."""
    return model.fit(x, y, batch_size=7, shuffle=False, verbose=0)


def from_a_generator(model):
    batches = ((x[at : at + 3], y[at : at + 3]) for at in range(0, 15, 3))
    return model.fit(batches, shuffle=False, verbose=0)


def after_even_batches(model):
    model.fit(x[:8], y[:8], batch_size=4, shuffle=False, verbose=0)
    return model.fit(x[:14], y[:14], batch_size=7, shuffle=False, verbose=0)


def trained(where, fit, between=tuple, loss="mse", xla=False, **options):
    with where.scope():
        first = layers.Dense(2, kernel_initializer="identity", **options)
        last = layers.Dense(1, kernel_initializer="ones")
        model = keras.Sequential([keras.Input((2,)), first, *between(), last])
        model.compile(keras.optimizers.SGD(0.02), loss, jit_compile=xla)
    logged = fit(model).history["loss"]
    assert model.jit_compile == xla
    return np.concatenate([logged, *map(np.ravel, model.get_weights())])


def check(*arguments, **options):
    on_one = trained(tf.distribute.get_strategy(), *arguments, **options)
    np.testing.assert_allclose(trained(strategy, *arguments, **options), on_one, 1e-4, 1e-6)


check(from_arrays)
check(from_a_generator)
check(after_even_batches, xla=True)
check(from_arrays, loss=keras.losses.MeanSquaredError(reduction="sum"))
check(after_even_batches, kernel_regularizer="l2", activity_regularizer="l2")
check(after_even_batches, lambda: [Penalised(), layers.BatchNormalization(synchronized=True)])
check(from_arrays, lambda: [Penalised(), layers.BatchNormalization(synchronized=True)])
check(from_arrays, lambda: [layers.BatchNormalization(synchronized=True)], activity_regularizer="l2")


def eagerly(model):
    """The last batch has one row, of which the second replica gets nothing."""
    model.run_eagerly = True
    return model.fit(x, y, batch_size=7, shuffle=False, verbose=0)


check(eagerly, lambda: [layers.Reshape((2, 1)), layers.GlobalMaxPooling1D()])
