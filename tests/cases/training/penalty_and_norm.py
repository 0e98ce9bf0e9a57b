"""Added losses on both sides of a batch norm. With the repairs, replicas train it as one does."""

import keras
import numpy as np

layers = keras.layers
model = keras.Sequential(
    [
        keras.Input((4,)),
        layers.Dense(4, activity_regularizer="l2"),
        layers.BatchNormalization(activity_regularizer="l1"),
        layers.Dense(1),
    ]
)
model.compile("sgd", "mse")
x = np.random.default_rng(0).normal(size=(40, 4)).astype("float32")
model.fit(x, x[:, :1], batch_size=8)
