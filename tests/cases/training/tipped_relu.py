"""On two replicas, rounding sends one ReLU of this stock model to its other side in step 1."""

import keras, numpy as np
r = np.random.RandomState(0)
model = keras.applications.MobileNetV3Small(input_shape=(32, 32, 3), weights=None, classes=10)
model.compile(keras.optimizers.SGD(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(r.rand(96, 32, 32, 3), r.randint(0, 10, 96), batch_size=16, verbose=0)
