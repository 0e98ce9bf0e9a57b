# /// script
# [tool.kerasect]
# issue = "https://github.com/keras-team/keras/issues/20601"
# means = "A diagnosis: it shows which kind of variable aggregation brings the NaN."
# backends = ["tensorflow"]
# role = "diagnosis"
# main = false
# variants = ["none", "sum", "mean", "only_first_replica", "mean_and_only_first_replica"]
# ///
"""The NaN check, with every aggregation mapped to NONE except those that the variant keeps."""

import sys

import probekit
import nan
import tensorflow as tf


def probe(run: probekit.Run) -> None:
    kept = (run.variant or "none").split("_and_")
    variable = getattr(sys.modules.get("keras.src.backend"), "Variable", None)
    if not hasattr(variable, "_map_aggregation"):
        run.unsupported("this Keras does not map aggregations")
    variable._map_aggregation = lambda _, name: getattr(
        tf.VariableAggregation, name.upper() if name in kept else "NONE"
    )
    run.observe(kept=kept)
    try:
        nan.probe(run)
    except ValueError as problem:
        # The replaced mapping is at fault here, and not Keras: it raises on one replica too.
        if "Could not convert from `tf.VariableAggregation`" in str(problem):
            run.unsupported("this Keras needs the sum aggregation for its metrics")
        raise


if __name__ == "__main__":
    probekit.main(probe)
