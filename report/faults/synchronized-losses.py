"""A loss that is added before a synchronized batch norm is trained on one replica only."""

import keras
import numpy as np
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))


class Penalised(keras.layers.Layer):
    def build(self, shape):
        self.early = self.add_weight(shape=(1, 1), initializer="ones", name="early")
        self.late = self.add_weight(shape=(1, 1), initializer="ones", name="late")
        self.norm = keras.layers.BatchNormalization(synchronized=True)
        self.norm.build(shape)

    def call(self, x, training=None):
        self.add_loss((x * self.early)[0, 0])
        normalised = self.norm(x, training=training)
        self.add_loss((x * self.late)[0, 0])
        return 0 * (normalised + self.early + self.late)


with strategy.scope():
    layer = Penalised()
    model = keras.Sequential([keras.Input((1,)), layer])
    model.compile(optimizer=keras.optimizers.SGD(0.25), loss="mse")

x = np.ones((2, 1), "float32")
model.fit(x, 0 * x, verbose=0)
expected, got = (weight.numpy().item() for weight in (layer.late, layer.early))
print(f"expected {expected}, got {got}")
assert np.isclose(got, expected)
