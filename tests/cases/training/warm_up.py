"""Its clipping is wrong on replicas, but nothing is learned in its first epoch of eight steps."""

import keras
import numpy as np

x = np.random.default_rng(0).normal(size=(32, 3))
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(clipnorm=0.01), "mse")
warm_up = keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 * epoch)
model.fit(x, x[:, :1], batch_size=4, epochs=3, callbacks=[warm_up])
