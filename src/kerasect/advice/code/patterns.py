"""The shapes of code that use a feature, where no single name gives it away."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from kerasect.advice.known_faults import Pattern
from kerasect.pinfiles.python_syntax import name_of

# These give the symbolic tensors that a functional model is wired from.
_SYMBOLIC = {"Input", "input", "inputs", "output", "outputs"}
_HALF = {"mixed_float16", "mixed_bfloat16"}
_HOLDS_LAYERS = (
    r"TimeDistributed|Bidirectional|RNN|SpectralNormalization|ConvLSTM\dD|MultiHeadAttention"
    r"|Group(ed)?QueryAttention|Sequential|Model"
)
_TRUNCATING = ("LayerNormalization", "GroupNormalization", "RMSNormalization")
_UNREDUCED = r".*\breduction=(None|'none'|[\w.]+\.NONE).*"


def found_in(tree: ast.AST) -> Iterator[tuple[Pattern, int]]:
    """Yield each pattern in a tree, with its line."""
    nodes = list(ast.walk(tree))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    strings = {node.value for node in nodes if isinstance(node, ast.Constant)}
    for pattern, fitting in _calls_by_pattern(calls, classes, strings).items():
        yield from ((pattern, call.lineno) for call in fitting)
    discarded = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for call in calls:
        if name_of(call.func) in ("train_on_batch", "test_on_batch") and call not in discarded:
            yield "logs of one batch", call.lineno
    for layer in classes:
        yield from (("loss object in add_loss", line) for line in _adds_a_loss_object(layer))
    yield from (("normalization of integers", line) for line in _normalises_integers(nodes))
    yield from _in_the_wiring(nodes, calls, list(filter(_lacks_call, classes)))


def _calls_by_pattern(
    calls: list[ast.Call], classes: list[ast.ClassDef], strings: set[Any]
) -> dict[Pattern, list[ast.Call]]:
    """The patterns that one call makes, together with something else in its file."""

    def of(names: str, keyword: str = "", value: str = "(?!None$).*") -> list[ast.Call]:
        named = (call for call in calls if re.fullmatch(names, name_of(call.func)))
        return [call for call in named if not keyword or _is_given(call, keyword, value)]

    found: dict[Pattern, list[ast.Call]] = {}
    blocks = "|".join([_HOLDS_LAYERS, *(each.name for each in classes if _makes_layers(each))])
    found["trainable=False around layers"] = of(blocks, "trainable", "False")
    found["unreduced loss beside a reduced one"] = list(filter(_mixes_reductions, of("compile")))
    if of(".*", "reduction", r"'sum'|'none'|None|.*\.(SUM|NONE)"):
        found["summed loss on one batch"] = of("(train|test)_on_batch")
    if of(".*", r"\w+_regularizer"):
        found["unreduced loss with a regularizer"] = of("compile", "loss", _UNREDUCED)
    if of("save|save_model|ModelCheckpoint"):
        found["saved activity regularizer"] = of("ELU|Identity", "activity_regularizer")
    if of("add_loss|ActivityRegularization") or of(".*", "activity_regularizer"):
        synchronized = of("BatchNormalization", "synchronized", "True")
        found["synchronized batch norm with added losses"] = synchronized
    if of("compile", "run_eagerly", "True"):
        found["eager maximum"] = of(r"F(1|Beta)Score|GlobalMaxPool(ing)?\dD")
    if strings & {"int4", "int8"} and of("quantize"):
        found["quantized spectral normalization"] = of("SpectralNormalization")
    if strings & _HALF:
        widened = of(".*", "dtype", ".*float32.*")
        penalised = [*of(".*", "activity_regularizer"), *of("ActivityRegularization")]
        found["activity regularizer in half precision"] = [c for c in penalised if c not in widened]
        if not of("Dense|Activation|Softmax", "dtype", ".*float32.*"):
            by_name = of("compile", r"\w*metrics", r".*top_k_categorical_accuracy.*")
            found["top-k metric in half precision"] = by_name + of(r"\w*TopKCategoricalAccuracy")
    return found


def _is_given(call: ast.Call, keyword: str, value: str) -> bool:
    """Whether a call has an argument whose name and source match these regular expressions."""
    named = (each for each in call.keywords if re.fullmatch(keyword, each.arg or ""))
    return any(re.fullmatch(value, ast.unparse(each.value)) for each in named)


def _mixes_reductions(call: ast.Call) -> bool:
    """Whether some but not all of the losses that are spelled out for `compile` are unreduced."""
    given = (each.value for each in call.keywords if each.arg == "loss")
    several = next(given, call.args[1] if len(call.args) > 1 else None)
    losses = getattr(several, "elts", None) or getattr(several, "values", ())
    return len({bool(re.fullmatch(_UNREDUCED, ast.unparse(each))) for each in losses}) > 1


def _normalises_integers(nodes: list[ast.AST]) -> Iterator[int]:
    """The lines at which an integer Input goes straight into a layer that then truncates."""

    def is_input(node: ast.expr) -> bool:
        if not isinstance(node, ast.Call) or name_of(node.func) not in ("Input", "InputLayer"):
            return False
        return _is_given(node, "dtype", r".*int\d*'?")

    def truncates(node: ast.expr) -> bool:
        return isinstance(node, ast.Call) and name_of(node.func) in _TRUNCATING

    values = defaultdict(list)
    for node in (each for each in nodes if isinstance(each, ast.Assign)):
        values[name_of(node.targets[0])].append(node.value)
    inputs = {name for name, own in values.items() if all(map(is_input, own))}
    for other in nodes:
        match other:
            case ast.Call(layer, [ast.Name(name)]) if name in inputs and truncates(layer):
                yield other.lineno
            case ast.List([first, second, *_]) if is_input(first) and truncates(second):
                yield second.lineno


def _makes_layers(node: ast.ClassDef) -> bool:
    calls = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
    return any(name_of(getattr(called, "value", called)) == "layers" for called in calls)


def _in_the_wiring(
    nodes: list[ast.AST], calls: list[ast.Call], classes: list[ast.ClassDef]
) -> Iterator[tuple[Pattern, int]]:
    """The patterns that depend on how a functional model is wired. `classes` have no call."""
    in_inference = [call for call in calls if _is_given(call, "training", "False")]
    if not (classes or in_inference):
        return
    symbolic = _symbolic_names(nodes)

    def is_wiring(call: ast.Call) -> bool:
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        return any(symbolic & _sources(argument) for argument in arguments)

    # The same words in a training loop or a test are harmless.
    for call in filter(is_wiring, in_inference):
        yield "training=False", call.lineno
    for node in classes:
        # A model that is made from inputs and outputs gets a call from them.
        own = set(ast.walk(node))
        making = [c for c in calls if name_of(c.func) == ("__init__" if c in own else node.name)]
        names = {keyword.arg for call in making for keyword in call.keywords}
        if "outputs" not in names and not any(map(is_wiring, making)):
            yield "train_step without call", node.lineno


def _adds_a_loss_object(layer: ast.ClassDef) -> Iterator[int]:
    """The lines of `add_loss`, in a class that makes a loss object which takes a mean."""
    calls = [node for node in ast.walk(layer) if isinstance(node, ast.Call)]
    for call in calls:
        is_of_losses = name_of(getattr(call.func, "value", call.func)) == "losses"
        reductions = [ast.unparse(each.value) for each in call.keywords if each.arg == "reduction"]
        takes_a_mean = all(re.search("(?i)mean|batch_size", each) for each in reductions)
        if is_of_losses and name_of(call.func)[:1].isupper() and takes_a_mean:
            yield from (each.lineno for each in calls if name_of(each.func) == "add_loss")
            return


def _lacks_call(node: ast.ClassDef) -> bool:
    """Whether it trains by itself with no call. With another base than Model it may inherit one."""
    methods = {each.name for each in node.body if isinstance(each, ast.FunctionDef)}
    is_model = [name_of(base) for base in node.bases] == ["Model"]
    return is_model and "train_step" in methods and not methods & {"call", "build"}


def _sources(value: ast.expr) -> set[str]:
    """The variables that an expression reads, and `Input` if it makes a symbolic tensor itself."""
    found = set()
    for node in ast.walk(value):
        if isinstance(node, ast.Name):
            found.add(node.id)
        elif isinstance(node, ast.Attribute) and node.attr in _SYMBOLIC:
            found.add("Input")
    return found


def _symbolic_names(nodes: Sequence[ast.AST]) -> set[str]:
    """The variables that are computed from an Input, anywhere in the file and in any order."""
    feeds: dict[str, set[str]] = defaultdict(set)
    parameters = {
        node.name: [each.arg for each in node.args.args]
        for node in nodes
        if isinstance(node, ast.FunctionDef)
    }
    for node in nodes:
        flows: list[tuple[ast.expr, set[str]]] = []
        if isinstance(node, ast.Assign) and not _makes_a_model(node.value):
            names = (each for target in node.targets for each in ast.walk(target))
            flows = [(node.value, {each.id for each in names if isinstance(each, ast.Name)})]
        elif isinstance(node, ast.Call):
            given = zip(node.args, parameters.get(name_of(node.func), ()), strict=False)
            flows = [(value, {name}) for value, name in given]
        for value, targets in flows:
            for name in _sources(value):
                feeds[name] |= targets
    waiting = ["Input"]
    for name in waiting:
        waiting += feeds.pop(name, ())
    return set(waiting)


def _makes_a_model(value: ast.expr) -> bool:
    """What a finished model is later called on is data, and so is what it returns."""
    return isinstance(value, ast.Call) and name_of(value.func) in ("Model", "Sequential")
