"""The shapes of code that use a feature, where no single name gives it away."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kerasect.advice.known_faults import Pattern
from kerasect.pinfiles.python_syntax import name_of

# These give the symbolic tensors that a functional model is wired from.
_SYMBOLIC = {"Input", "input", "inputs", "output", "outputs"}
_HALF = ("mixed_float16", "mixed_bfloat16")


def found_in(tree: ast.AST) -> Iterator[tuple[Pattern, int]]:
    """Yield each pattern in a tree, with its line."""
    nodes = list(ast.walk(tree))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    if any(map(_asks_for_a_sum, calls)):
        on_batch = (c for c in calls if name_of(c.func) in ("train_on_batch", "test_on_batch"))
        yield from (("summed loss on one batch", call.lineno) for call in on_batch)
    for layer in (node for node in nodes if isinstance(node, ast.ClassDef)):
        yield from (("loss object in add_loss", line) for line in _adds_a_loss_object(layer))
    if any(isinstance(node, ast.Constant) and node.value in _HALF for node in nodes):
        for call in filter(_has_a_half_penalty, calls):
            yield "activity regularizer in half precision", call.lineno
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and _lacks_call(node)]
    in_inference = list(filter(_in_inference, calls))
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


def _asks_for_a_sum(call: ast.Call) -> bool:
    given = (keyword.value for keyword in call.keywords if keyword.arg == "reduction")
    return any(name_of(each) == "SUM" or getattr(each, "value", "") == "sum" for each in given)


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


def _has_a_half_penalty(call: ast.Call) -> bool:
    given = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
    has_one = given.get("activity_regularizer", "None") != "None"
    has_one |= name_of(call.func) == "ActivityRegularization"
    return has_one and "float32" not in given.get("dtype", "")


def _lacks_call(node: ast.ClassDef) -> bool:
    """Whether it trains by itself with no call. With another base than Model it may inherit one."""
    methods = {each.name for each in node.body if isinstance(each, ast.FunctionDef)}
    is_model = [name_of(base) for base in node.bases] == ["Model"]
    return is_model and "train_step" in methods and not methods & {"call", "build"}


def _in_inference(call: ast.Call) -> bool:
    given = (keyword.value for keyword in call.keywords if keyword.arg == "training")
    return any(isinstance(value, ast.Constant) and value.value is False for value in given)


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
