"""On CPUs, a separable convolution raises when the last batch leaves a replica without rows."""

import keras
import numpy as np
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))

with strategy.scope():
    convolution = keras.layers.SeparableConv1D(2, 2)
    model = keras.Sequential([keras.Input((4, 1)), convolution, keras.layers.Flatten()])
    model.compile(optimizer="sgd", loss="mse")

model.fit(np.ones((3, 4, 1), "float32"), np.ones((3, 6), "float32"), batch_size=2, verbose=0)
