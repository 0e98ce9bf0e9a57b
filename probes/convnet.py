# /// script
# [tool.kerasect]
# issue = "https://github.com/keras-team/keras/issues/21061"
# means = "An ordinary image classifier cannot be built, or reports NaN loss and accuracy."
# backends = ["tensorflow"]
# ///
"""The first report's convnet, on made-up images, must learn and report sane numbers."""

import probekit
import keras
import numpy as np

STEPS = 160  # Broken releases take 120 steps to overflow on two replicas.
BATCH = 12


def probe(run: probekit.Run) -> None:
    strategy = run.strategy()
    keras.utils.set_random_seed(0)
    layers = keras.layers
    with strategy.scope():
        model = keras.Sequential(
            [
                keras.Input((12, 12, 1)),
                layers.Conv2D(8, 3, activation="relu"),
                layers.MaxPooling2D(),
                layers.Conv2D(8, 3, activation="relu"),
                layers.MaxPooling2D(),
                layers.Flatten(),
                layers.Dropout(0.2),
                layers.Dense(2, activation="softmax"),
            ]
        )
        model.compile(
            optimizer=keras.optimizers.Adam(0.01),
            loss="categorical_crossentropy",
            metrics=["accuracy"],
            jit_compile=False,
        )
    labels = np.arange(STEPS * BATCH * 5 // 4) % 2
    noise = np.random.default_rng(0).normal(0, 0.3, (len(labels), 12, 12, 1))
    images = (noise + 2 * labels.reshape(-1, 1, 1, 1) - 1).astype("float32")  # Dark or bright.
    targets = np.eye(2, dtype="float32")[labels]
    fitted = model.fit(images, targets, batch_size=BATCH, validation_split=0.2, verbose=0)

    seen = {name: values[-1] for name, values in fitted.history.items()}
    run.observe(**seen)
    run.check("loss is NaN", np.isfinite(list(seen.values())), str(seen))
    run.check("did not learn", 0.9 < seen["val_accuracy"] <= 1, str(seen))


if __name__ == "__main__":
    probekit.main(probe)
