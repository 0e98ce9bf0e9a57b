"""Under MirroredStrategy, a loss object's value is divided twice when a layer adds it."""

import keras
import numpy as np
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))


class Penalised(keras.layers.Layer):
    def build(self, shape):
        self.a = self.add_weight(shape=(1, 1), initializer="ones", name="a")
        self.b = self.add_weight(shape=(1, 1), initializer="ones", name="b")

    def call(self, x):
        self.add_loss(keras.losses.MeanSquaredError()(0 * x, x * self.a))
        self.add_loss(tf.reduce_mean(tf.square(x * self.b)))
        return x


with strategy.scope():
    model = keras.Sequential([keras.Input((1,)), Penalised()])
    model.compile(optimizer=keras.optimizers.SGD(0.1), loss="mse")

# The two losses are equal, so both weights must take the same step.
x = np.ones((2, 1), "float32")
model.fit(x, x, verbose=0)
got, expected = (1 - weight.item() for weight in model.get_weights())
print(f"expected {expected:.3g}, got {got:.3g}")
assert np.allclose(got, expected, rtol=1e-3)
