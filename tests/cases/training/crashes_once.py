"""Crashes after its first fit on replicas, if the folder that it is given holds a file `once`."""

import os
import sys

import keras
import numpy as np

model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
x = np.ones((8, 1))
model.fit(x, x)
if model.distribute_strategy.num_replicas_in_sync > 1 and os.listdir(sys.argv[1]):
    os.remove(os.path.join(sys.argv[1], "once"))
    os.abort()
model.fit(x, x)
