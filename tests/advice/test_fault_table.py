"""One fault hides no other, and an audit names the faults that were measured."""

import ast
import re

import pytest

from kerasect import repairs
from kerasect.advice import causes, evidence, needs
from kerasect.advice.code import source
from kerasect.advice.fault_table import FaultTable
from kerasect.advice.known_faults import catalogue
from kerasect.inside.traces.differences import Difference
from tests.conftest import ROOT, make_record


def ran(label, signature=None, **fields):
    probe, _, variant = label.partition(":")
    if signature:
        fields |= {"outcome": "fail", "signature": signature, "check": "Error" not in signature}
    return make_record(probe=probe, variant=variant or None, **fields)


def finding(name, *records):
    table = FaultTable(evidence.gather(records, "logical-cpu"))
    return table.of_release(records[0].release).of_fault(catalogue().faults[name])


@pytest.mark.parametrize(
    ("name", "plain", "own", "presence"),
    [
        ("clipping", None, "wrong weights", "has"),
        ("clipping", "wrong logs", "wrong weights", "has"),
        ("clipping", "wrong logs", "wrong logs", "lacks"),
        ("clipping", "wrong weights", "wrong weights", "hidden"),
        ("clipping", "wrong logs", "diverged", "hidden"),
        ("clipping", "wrong logs", "TypeError: odd", "hidden"),
        ("clipping", "TypeError: odd", "wrong weights", "hidden"),
        ("moving-statistics", "wrong weights", "diverged", "has"),
        ("nadam", "wrong weights", "wrong optimizer state", "lacks"),
        ("predict-on-batch", "wrong logs", "wrong logs", "hidden"),
        ("custom-loop", "diverged", "diverged", "lacks"),
        ("custom-loop", "diverged", "InvalidArgumentError: feed a placeholder", "has"),
        ("custom-loop", "diverged", "TypeError: odd", "hidden"),
    ],
)
def test_a_fault_is_judged_by_the_check_that_it_concerns(name, plain, own, presence):
    found = finding(name, ran("parity", plain), ran(catalogue().faults[name].probes[0], own))
    assert found.presence == presence
    assert (found.fails, found.clears) == (True, False)  # Its probe went wrong all the same.


@pytest.mark.parametrize(("narrow", "presence"), [(None, "lacks"), ("wrong predictions", "has")])
def test_a_narrower_probe_decides_where_the_same_values_are_wrong_anyway(narrow, presence):
    hidden = ran("parity", "wrong logs"), ran("parity:predict_on_batch", "wrong logs")
    found = finding("predict-on-batch", *hidden, ran("one_step:predict_on_batch", narrow))
    assert found.presence == presence


def test_the_catalogue_says_which_faults_the_repairs_and_the_patches_mend():
    faults = catalogue().faults
    names = re.search(r"(?ms)^NAMES = (\(.*?\))", repairs.FILE.read_text())
    mended = set(ast.literal_eval(names[1]))
    assert {name for name, each in faults.items() if each.repaired} >= mended & faults.keys()
    patches = {f"patches/{path.name}" for path in ROOT.glob("patches/*.patch")}
    assert {each.patch for each in faults.values()} - {""} == patches


def test_an_error_is_not_taken_for_a_silent_fault():
    raised = ran("one_step:noise", "ValueError: no such variable", raised_at="ValueError in keras")
    assert finding("shared-noise", raised).presence == "hidden"
    assert finding("shared-noise", ran("one_step:noise", "same masks")).presence == "has"


@pytest.mark.parametrize(("signature", "silent"), [("it is lost", True), ("ValueError", False)])
def test_a_fault_that_usually_raises_is_silent_where_it_gives_a_wrong_value(signature, silent):
    found = finding("saved-penalty", ran("one_device:saved_penalty", signature, replicas=1))
    assert needs.fault_behind(found).silent is silent


def test_a_fault_in_one_feature_makes_no_release_unfit_to_pin():
    assert evidence.on_one_device() == ["saving"]


TF_KERAS = {"api": "tf-keras", "tf_keras": "2.18.0"}
JAX = {"backend": "jax", "backend_version": "0.10.2", "tensorflow": None}
FAILING = [
    ({"keras": "3.10.0"}, ("training_false", "repeated_indices")),
    ({"keras": "3.16.0"}, ("after_training_false", "repeated_indices")),
    ({"keras": "3.16.0", **JAX}, ("after_training_false",)),
    (TF_KERAS, ()),
]


@pytest.mark.parametrize(
    ("sides", "layer", "named"),
    [
        (({"keras": "3.10.0"}, TF_KERAS), "BatchNormalization", {"training-false": True}),
        (({"keras": "3.16.0"}, TF_KERAS), "Dropout", {"training-false-spreads": True}),
        (({"keras": "3.16.0"}, TF_KERAS), "Dense", {}),
        (({"keras": "3.16.0"}, {"keras": "3.16.0", **JAX}), "Dropout", {}),
        (
            ({"keras": "3.16.0"}, {"keras": "3.16.0", **JAX}),
            "Embedding",
            {"repeated-indices": True},
        ),
        (({"keras": "3.16.0"}, {"keras": "3.10.0"}), "Embedding", {}),
        (({"keras": "3.16.0"}, {"keras": "9.0.0"}), "Embedding", {"repeated-indices": False}),
        # 3.10.0 has not run on JAX, so TensorFlow answers for the fault that the two share.
        (({"keras": "3.10.0", **JAX}, TF_KERAS), "Dropout", {"training-false": True}),
        (({"keras": "3.10.0", **JAX}, TF_KERAS), "Embedding", {}),
    ],
)
def test_an_audit_names_the_fault_that_only_one_side_has(sides, layer, named):
    known = [
        ran(f"one_device:{variant}", "wrong" if variant in failing else None, replicas=1, **fields)
        for fields, failing in FAILING
        for variant in evidence.meaning("one_device").variants
    ]
    kind = "weight" if layer == "Embedding" else "output"
    first = Difference(
        fit=1, step=1, call="fit", at=None, kind=kind, name="", layer_class=layer, text=""
    )
    records = [make_record(**side) for side in sides]
    found = causes.of_change([first], {layer, "training=False", "Adam"}, "", records, known)
    assert {each["fault"]: each["measured"] for each in found} == named
    assert not any(each["on_purpose"] for each in found)


ADD_N = "InvalidArgumentError: Inputs to operation AddN of type AddN must have the same size"


@pytest.mark.parametrize(
    ("step", "layer", "named"),
    [
        (1, "DepthwiseConv2D", ["uneven-batch"]),
        (11, "DepthwiseConv2D", ["empty-convolution"]),
        (11, "Dense", []),
    ],
)
def test_the_step_tells_two_faults_with_one_error_apart(step, layer, named):
    error = Difference(fit=1, step=step, call="fit", at=None, kind="raises", name=ADD_N, text="")
    found = causes.on_replicas([error], {layer}, "", make_record(), [])
    assert [each["fault"] for each in found] == named


@pytest.mark.parametrize(
    ("kinds", "named"), [(["weight"], ["clipping"]), (["gradient", "weight"], [])]
)
def test_clipping_is_not_blamed_for_gradients_that_were_wrong_before_it(kinds, named):
    where = {"fit": 1, "step": 1, "call": "fit", "at": None, "name": "kernel", "text": ""}
    differences = [Difference(kind=kind, **where) for kind in kinds]
    found = causes.on_replicas(differences, {"clipnorm"}, "", make_record(), [])
    assert [each["fault"] for each in found] == named


@pytest.mark.parametrize(("optimizer", "named"), [("Adam", ["repeated-indices"]), ("SGD", [])])
def test_a_fault_of_some_optimizers_is_not_blamed_under_another(optimizer, named):
    where = {"fit": 1, "step": 1, "call": "fit", "at": None, "name": "table", "text": ""}
    moved = Difference(kind="weight", layer_class="Embedding", **where)
    found = causes.on_replicas([moved], {"Embedding", optimizer}, "", make_record(), [])
    assert [each["fault"] for each in found] == named


WIRED = "inputs = keras.Input((4,))\n"
ADDS = "class A(Layer):\n    def call(self, a, b): self.add_loss(keras.losses.{}(a, b))"
HALF = "policy('mixed_bfloat16')\nDense(activity_regularizer='l2', dtype={})"
UNREDUCED = "Dense(kernel_regularizer={})\nm.compile(loss=Huber(reduction=None))"
STEP = "class A({}):\n    def train_step(self, x): pass\n"


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("layers.SpatialDropout2D(0.1)\nlayers.RandomFlip()", {"dropout": [1, 2]}),
        ("LSTM(4, recurrent_dropout=0.2)", {"dropout": [1]}),
        ("LSTM(4, dropout=0.0, kernel_initializer=RandomNormal())", {}),
        ("layers.Embedding(8, 2)", {"embedding": [1]}),
        ("layers.Embedding(8, 2, trainable=False)", {}),
        ("layers.Embedding(8, 2, trainable=options.tune)", {"embedding": [1]}),
        (WIRED + "x = scale(inputs)\nx = base(x, training=False)", {"training-false": [3]}),
        ("base(other.output, training=False)", {"training-false": [1]}),
        (
            WIRED + "def top(t): return base(t, training=False)\ntop(inputs)",
            {"training-false": [2]},
        ),
        (WIRED + "base(inputs, training=True)", {}),
        (WIRED + "m = Model(inputs, f(inputs))\ny = m(rows)\nm(y, training=False)", {}),
        ("Huber(reduction='sum')\nm.train_on_batch(x, y)", {"summed-on-batch": [2]}),
        ("m.train_on_batch(x, y)\nloss = m.train_on_batch(x, y)", {"batch-logs": [2]}),
        ("Huber(reduction='sum')\nm.fit(x, y)", {}),
        ("Huber(reduction=None)\nm.train_on_batch(x, y)", {"summed-on-batch": [2]}),
        ("m.compile('sgd', [Huber(reduction=None), 'mse'])", {"mixed-reductions": [1]}),
        ("m.compile(loss={'a': Huber(reduction='none'), 'b': f})", {"mixed-reductions": [1]}),
        ("m.compile(loss=[Huber(reduction=None), Dice(reduction=None)])", {}),
        (ADDS.format("Huber()"), {"added-loss": [2]}),
        (ADDS.format("Huber(reduction=None)"), {}),
        (ADDS.format("huber"), {}),
        (HALF.format("None"), {"half-penalty": [2], "activity-regularizer": [2]}),
        (HALF.format("'float32'"), {"activity-regularizer": [2]}),
        ("Bidirectional(LSTM(2), trainable=False)", {"frozen-wrapper": [1]}),
        ("TimeDistributed(Dense(2, trainable=False))\nLSTM(2, trainable=False)", {}),
        ("class A(Layer): d = layers.Dense(1)\nA(trainable=False)", {"frozen-wrapper": [2]}),
        ("class A(Layer): w = add_weight()\nA(trainable=False)", {}),
        ("policy('mixed_bfloat16')\nTopKCategoricalAccuracy()", {"half-top-k": [2]}),
        ("policy('mixed_bfloat16')\nTopKCategoricalAccuracy(), Softmax(dtype='float32')", {}),
        (
            "policy('mixed_bfloat16')\nm.compile(metrics=['sparse_top_k_categorical_accuracy'])",
            {"half-top-k": [2]},
        ),
        (UNREDUCED.format("'l2'"), {"unreduced-penalty": [2]}),
        (UNREDUCED.format("None"), {}),
        ("[Input((3,), dtype='uint8'), LayerNormalization()]", {"integer-norm": [1]}),
        ("i = Input((3,), dtype=tf.int32)\nRMSNormalization()(i)", {"integer-norm": [2]}),
        ("x = Input((3,), dtype='int32')\nx = table(x)\nx = LayerNormalization()(x)", {}),
        ("BatchNormalization(synchronized=True)\nself.add_loss(x)", {"synchronized-losses": [1]}),
        ("F1Score()\nm.compile(run_eagerly=True)", {"empty-max": [1]}),
        (
            "m.save(f)\nELU(activity_regularizer=r)",
            {"saved-penalty": [2], "activity-regularizer": [2]},
        ),
        ("SpectralNormalization(d)\nm.quantize('int8')", {"quantized-spectral-norm": [1]}),
        ("SpectralNormalization(d)\nx.astype('int8')", {}),
        (STEP.format("keras.Model"), {"no-call": [1]}),
        (STEP.format("keras.Model") + "    def call(self, x): pass", {}),
        (STEP.format("keras.Sequential"), {}),
        # It is made from inputs and outputs, which gives it a call.
        (STEP.format("keras.Model") + WIRED + "A(inputs, f(inputs))", {}),
        (STEP.format("keras.Model") + "A(inputs=a, outputs=b)", {}),
        (STEP.format("Model") + "    def __init__(s): super().__init__(inputs=a, outputs=b)", {}),
    ],
)
def test_the_signs_of_these_faults_in_code(code, found):
    assert source.in_python(code).lines == found
