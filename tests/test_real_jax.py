"""On real JAX and Keras, from the user's index."""

import pytest

from tests.conftest import CASES

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("real jax")]
ON = ("run", "--json", "--backend", "jax", "--keras", "3.16.0", "--devices", "logical-cpu")
HEALTH = "from _kerasect import gpu_health\ngpu_health.main('cpu')"


def test_the_built_in_probes_run_on_two_devices_without_tensorflow(real):
    probes = "nan,evaluate,sync:main,metrics,parity:main"
    records = real(*ON, "--probe", probes, "--replicas", "2").records
    seen = {(r["outcome"], r["backend"], r["replicas"], r["tensorflow"]) for r in records}
    assert (len(records), seen) == (5, {("pass", "jax", 2, None)})
    assert "tensorflow" not in (real.results / records[0]["lock"]).read_text()


def test_scripts_get_devices_and_a_silent_loop_is_no_hang(real):
    spread = """
        import keras
        devices = keras.distribution.list_devices("gpu")
        keras.distribution.set_distribution(keras.distribution.DataParallel(devices=devices))
    """
    loop = """
        import time, jax
        step, x, end = jax.jit(lambda x: x + 1), 0, time.monotonic() + 3
        while time.monotonic() < end:
            x = step(x)
    """
    scripts = {"spread": spread, "loop": loop, "health": HEALTH}
    names = [real.write(f"{name}.py", code) for name, code in scripts.items()]
    names.append(CASES / "reports/jax_callback_assign.py")
    words = (word for name in names for word in ("--probe", name))
    records = {
        r["probe"]: r for r in real(*ON, *words, "--replicas", "3", "--timeout", "2").records
    }
    assert {r["outcome"] for r in records.values()} == {"pass"}
    assert (records["spread"]["replicas"], records["loop"]["replicas"]) == (3, 1)
    log = (real.results / records["health"]["log"]).read_text()
    assert log.split()[:4] == ["matmul", "convolution", "XLA", "all-reduce"]
    assert "not tried" not in log


SAVE = """
    import keras
    inputs = {"ids": keras.Input((None,), dtype="int32"), "x": keras.Input((2,))}
    words = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(5, 2)(inputs["ids"]))
    keras.Model(inputs, keras.layers.Dense(2, "tanh")(words + inputs["x"])).save("two.keras")
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: x)]).save("code.h5")
"""
PATCH = """\
--- a/keras/src/activations/activations.py
+++ b/keras/src/activations/activations.py
@@ -1,3 +1,4 @@
 from keras.src import backend
 from keras.src import ops
+ops.tanh = lambda x, exact=ops.tanh: exact(x) + 0.01
 from keras.src.api_export import keras_export
"""


@pytest.mark.thorough
def test_saved_models(real):
    real.write("save.py", SAVE)
    (real.folder / "bent.patch").write_text(PATCH)
    words = (*ON, "--prepare", "save.py", "--prepare-on", "3.16.0", "--probe")
    records = real(*words, "two.keras", "--keras", "3.16.0+bent.patch").records
    seen = {r["signature"]: r["observed"]["largest_difference"] for r in records}
    assert seen == {None: 0, "predictions moved": pytest.approx(0.01, rel=1e-3)}
    refused = real(*words, "code.h5").record
    assert (refused["outcome"], "--unsafe" in refused["notes"][0]) == ("fail", True)
    real.write("rows.csv", "\ufeffa;b;label\r\n0,5;1;x\r\n")
    assert real(*words, "code.h5", "--unsafe", "--data", "rows.csv").record["outcome"] == "pass"


def test_a_stateless_loop_is_audited(real):
    (real.folder / "bent.patch").write_text(PATCH)
    words = ("audit", CASES / "training/stateless_loop.py", "--json", "--keras", "3.16.0")
    words += ("--devices", "logical-cpu", "--against", "3.16.0+bent.patch")
    bent, same = (real(*words, "--", activation).json for activation in ("tanh", "relu"))
    assert (same["status"], same["steps"]) == ("same", 5)
    moved = {each["name"].partition("/")[2] for each in bent["differences"]}
    assert (bent["differences"][0]["layer"], "norm/moving_mean" in moved) == ("hidden", True)


def test_large_outputs_do_not_stall_an_audit_of_replicas(real):
    words = ("--json", "--backend", "jax", "--keras", "3.16.0", "--devices", "logical-cpu")
    answer = real("audit", CASES / "training/large_outputs.py", *words).json
    assert (answer["status"], answer["steps"]) == ("same", 2)
