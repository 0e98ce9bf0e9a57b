# /// script
# [tool.kerasect]
# issue = "https://github.com/keras-team/keras/issues/20601"
# means = "Metrics, built-in and custom, are wrong from the first steps on."
# role = "silent"
# order = 4
# ///
"""Built-in, counting and nested metrics must be right after four steps, long before any NaN."""

import probekit
import keras
import numpy as np

if probekit.backend() == "tensorflow":  # Keras 2 has no keras.ops.
    from tensorflow import ones_like, square
    from tensorflow import reduce_sum as total
else:
    ones_like, square, total = keras.ops.ones_like, keras.ops.square, keras.ops.sum


class Rows(keras.metrics.Metric):
    def __init__(self) -> None:
        super().__init__(name="rows")
        self.seen = self.add_weight(shape=(), initializer="zeros", name="seen")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.seen.assign_add(total(ones_like(y_pred)))

    def result(self):
        return self.seen + 0.0


class NestedError(keras.metrics.Metric):
    def __init__(self) -> None:
        super().__init__(name="nested")
        self.inner = keras.metrics.Mean()

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.inner.update_state(square(y_true - y_pred))

    def result(self):
        return self.inner.result()

    def reset_state(self):
        self.inner.reset_state()


def identity():
    if probekit.backend() == "tensorflow":
        return keras.layers.Activation("linear"), "sgd"
    # PyTorch distributes no model without a weight, and on JAX a weight shows where it ran.
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    return layer, keras.optimizers.SGD(0.0)


def probe(run: probekit.Run) -> None:
    with run.scope():
        layer, optimizer = identity()
        inputs = keras.Input((1,))
        model = keras.Model(inputs, layer(inputs))
        built_in = [
            keras.metrics.MeanAbsoluteError("mae"),
            keras.metrics.TruePositives(name="hits"),
        ]
        metrics = [*built_in, Rows(), NestedError()]
        model.compile(
            optimizer=optimizer, loss="mse", metrics=metrics, jit_compile=probekit.jit_compile()
        )
    x = np.linspace(0, 1, 48, dtype="float32").reshape(-1, 1)
    y = (np.arange(48) % 3 == 0).astype("float32").reshape(-1, 1)
    history = model.fit(**run.data(x, y, batch_size=12), shuffle=False, verbose=0).history

    expected = {
        "mae": np.abs(x - y).mean(),
        "hits": ((x > 0.5) & (y == 1)).sum(),
        "rows": len(x),
        "nested": np.square(x - y).mean(),
    }
    seen = {name: history[name][-1] for name in expected}
    run.observe(**seen, **{f"expected_{name}": value for name, value in expected.items()})
    # Counts tell the faults apart: a replica's share is too few, repeated summing too many.
    run.check("rows missed", seen["rows"] >= len(x), f"counted {seen['rows']} of {len(x)}")
    run.check("rows counted again", seen["rows"] <= len(x), f"counted {seen['rows']} of {len(x)}")
    for name, value in expected.items():
        run.check_close(f"wrong {name}", seen[name], value)
    run.check_mirrored(model)


if __name__ == "__main__":
    probekit.main(probe)
