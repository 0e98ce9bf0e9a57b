"""Finding out what a Keras offers, from its public names, signatures and docstrings.

Each class is tried with guessed arguments. What works is printed as one line of JSON, which
`training/exploring/parts.py` reads as an `Api`. Arguments are Python source throughout.
"""

from __future__ import annotations

import contextlib
import copy
import importlib
import inspect
import itertools
import json
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .backend import Seen, named
from .draws import AUGMENTS

keras: Any = importlib.import_module("keras")

_ROWS = 5
_HOMES = {
    "layer": ("layers", "Layer"),
    "loss": ("losses", "Loss"),
    "metric": ("metrics", "Metric"),
    "optimizer": ("optimizers", "Optimizer"),
    "callback": ("callbacks", "Callback"),
}
_LEFT_OUT = {
    "RemoteMonitor": "it sends to a server",
    "TensorBoard": "it needs another package",
    "CallbackList": "it is no callback of its own",
}
_USUAL = {
    "activation": ['"tanh"'],
    "cell": ["keras.layers.GRUCell(3)"],
    "dims": ["(2, 1)"],
    "equation": ['"ab,bc->ac"'],
    "filename": ['"log.csv"'],
    "filepath": ['"best.keras"'],
    "backup_dir": ['"backup"'],
    "fn": ["keras.losses.mean_absolute_error"],
    "function": ["keras.activations.tanh"],
    "groups": ["2"],
    "initial_learning_rate": ["0.1"],
    "inner_optimizer": ["keras.optimizers.SGD(0.1)"],
    "input_dim": ["8"],
    "layer": ["keras.layers.LSTM(3)", "keras.layers.Dense(3)"],
    "layers": ["[keras.layers.Dense(3)]"],
    "learning_rate": ["0.1"],
    "mean": ["0.5"],
    "variance": ["2.0"],
    "bin_boundaries": ["[-0.5, 0.5]"],
    "num_classes": ["3"],
    "num_tokens": ["8"],
    "rate": ["0.5"],
    "decay_rate": ["0.5"],
    "optimizer_map": ["keras.optimizers.OptimizerMap(keras.optimizers.SGD(0.1))"],
    "schedule": ["lambda epoch: 0.1 / (epoch + 1)"],
    "target_class_ids": ["[0, 1]"],
    "target_shape": ["(2, -1)"],
    "vocabulary": ['["a", "b"]', "[1, 2, 3]"],
}
"""Values for the parameters that need one, although some of them have a default."""
_ANY_REQUIRED = ["2", "0.5"]
_NO_OPTION = re.compile(
    r"self|name|dtype|autocast|seed|verbose|data_format|jit_compile|.*initializer|.*_dtype"
    r"|optimizer|loss|metrics|x|y|weighted_metrics|loss_weights|stateful|sparse|ragged|monitor"
)
_CALLS = ("{0}", "[{0}, {0}]", "{0}, {0}")
_MOST_GUESSES = 8
Arguments = dict[str, str]
Trial = Callable[[Any], dict[str, Any]]
"""Is given a new object. It raises, or returns what the harness must know to use that."""


def main(inputs: dict[str, str], labels: dict[str, str]) -> None:
    """Print the survey. `inputs` and `labels` are the sources of each kind of data, by name."""
    named(keras.backend.backend(), keras, Seen()).hurry()
    trials: dict[str, Trial] = {
        "layer": lambda layer: _try_layer(layer, inputs),
        "loss": lambda loss: _try_on_labels(loss, labels),
        "metric": lambda metric: _try_on_labels(metric, labels),
        "optimizer": _try_optimizer,
        "callback": lambda callback: {},
    }
    offers, unbuilt = [], {}
    for role, (home, base) in _HOMES.items():
        module = getattr(keras, home)
        for name in _classes(module, getattr(module, base)):
            print(name, file=sys.stderr, flush=True)  # It shows that the survey does not hang.
            try:
                offers.append(_offer(role, f"keras.{home}.{name}", trials[role]))
            except Exception as problem:
                unbuilt[name] = str(problem).strip().partition("\n")[0][:100]
    survey = {
        "offers": offers,
        "unbuilt": unbuilt,
        "families": _FAMILIES,
        "compile": dict(_candidates(keras.Model.compile, keras.Model.compile.__doc__)),
        "quantizations": [mode for mode in _quantizations() if _can_quantize(mode)],
    }
    print(json.dumps(survey, separators=(",", ":")))


def _evaluate(source: str) -> Any:
    return eval(source, {"keras": keras, "np": np, "rng": np.random.default_rng(0), "rows": _ROWS})


def _classes(module: Any, base: type) -> list[str]:
    """The name of each public subclass, without its aliases."""
    members = inspect.getmembers(module, inspect.isclass)
    return [name for name, kind in members if base in kind.__mro__[1:] and name == kind.__name__]


def _source(path: str, arguments: Arguments) -> str:
    return f"{path}({', '.join(f'{name}={value}' for name, value in arguments.items())})"


def _parameters(function: Any) -> Iterator[inspect.Parameter]:
    for each in inspect.signature(function).parameters.values():
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name != "self":
            yield each


def _build(path: str, trial: Trial) -> tuple[Arguments, dict[str, Any]]:
    """Return the first guess at a class's arguments that passes the trial, and its facts."""
    guesses = {
        each.name: _USUAL.get(each.name, _ANY_REQUIRED)
        for each in _parameters(_evaluate(path).__init__)
        if each.default is each.empty or each.name in _USUAL.keys() - {"activation"}
        if each.default is each.empty or each.name != "groups" or each.default > 2
    }
    problems = []
    for values in itertools.islice(itertools.product(*guesses.values()), _MOST_GUESSES):
        arguments = dict(zip(guesses, values))
        try:
            return arguments, trial(_evaluate(_source(path, arguments)))
        except Exception as problem:
            problems.append(problem)
    raise problems[0]


def _offer(role: str, path: str, trial: Trial) -> dict[str, Any]:
    kind, name = _evaluate(path), path.rpartition(".")[2]
    if AUGMENTS.match(name) or name in _LEFT_OUT:
        raise ValueError(_LEFT_OUT.get(name, "random augmentation cannot be made alike"))
    required, facts = _build(path, trial)
    options: dict[str, list[str]] = {}
    ranks = {}
    for option, values in _options(kind).items():
        for value in values:
            is_family = value in _FAMILIES
            arguments = {**required, option: _FAMILIES[value][0] if is_family else value}
            with contextlib.suppress(Exception):
                made = _evaluate(_source(path, arguments))
                if role == "layer" and not is_family:
                    takes, rank = next(iter(facts["takes"].items()))
                    if (other := 1 + len(_call(made, facts["call"], _SAMPLES[takes]))) != rank:
                        ranks[option] = other
                elif role in ("loss", "metric"):
                    trial(made)
                if arguments != required:
                    options.setdefault(option, []).append(value)
    if role == "layer" and "training" in inspect.signature(kind.call).parameters:
        options["training"] = ["False"]
    facts.update(required=required, options=options, ranks=ranks)
    return {"role": role, "path": path, **facts}


def _options(kind: type) -> dict[str, list[str]]:
    """The values to try for each optional parameter, with those of the class's ancestors."""
    manual = "\n".join(each.__doc__ or "" for each in kind.__mro__)
    found: dict[str, list[str]] = {}
    for each in kind.__mro__[:-1]:
        if "__init__" in vars(each) and each.__module__.startswith(keras.__name__):
            for name, values in _candidates(vars(each)["__init__"], manual):
                found.setdefault(name, values)
    return found


def _candidates(function: Any, manual: str) -> Iterator[tuple[str, list[str]]]:
    for each in _parameters(function):
        said = re.search(rf"^( +){each.name}: (.*(\n\1 .*)*)", manual, re.MULTILINE)
        if not _NO_OPTION.fullmatch(each.name) and (
            values := _values(each, said[2] if said else "")
        ):
            yield each.name, values


def _values(parameter: inspect.Parameter, said: str) -> list[str]:
    """Values other than the default. `said` is what the docstring says of the parameter."""
    default = parameter.default
    if families := [name for name in _FAMILIES if parameter.name.endswith(name)]:
        return families
    if default is parameter.empty or parameter.name in _USUAL:
        return []
    if isinstance(default, bool):
        return [str(not default)]
    if isinstance(default, float):
        return [f"{default / 2 or 0.25:g}"]
    if isinstance(default, (int, tuple)):
        return [{-1: "1", 2: "3"}.get(default, "2")]  # type: ignore[arg-type]
    if re.match(r"(?i)(optional |positive |an? )*int", said):
        return ["2"]
    words = _quoted(said) - {default}
    if isinstance(default, str) and words:
        return [f'"{word}"' for word in sorted(words)]
    # Small, so that a limit is reached.
    return ["0.01"] if re.search(r"(?i)\bfloat\b", said) else []


def _quoted(text: str) -> set[str]:
    return set(re.findall(r"[\"'](\w+)[\"']", text))


def _try_layer(layer: Any, inputs: dict[str, str]) -> dict[str, Any]:
    """Which inputs it takes, the rank of its output for each, and how it is called."""
    for kind, source in inputs.items():
        _SAMPLES.setdefault(kind, _evaluate(source))
    kind_of, config = type(layer), layer.get_config()
    first_problem = None
    for call in _CALLS:
        takes = {}
        for kind in _fitting(layer, list(inputs)):
            try:
                fresh = kind_of.from_config(copy.deepcopy(config))
                takes[kind] = _computed_rank(fresh, call, _SAMPLES[kind])
            except Exception as problem:
                first_problem = first_problem or problem
        if takes:
            return {"takes": takes, "call": call}
    raise ValueError(f"it takes none of our inputs: {first_problem}")


def _computed_rank(layer: Any, call: str, sample: Any) -> int:
    """Many layers check the rank of their input only when they compute, and some never do."""
    sizes = _call(layer, call, sample)
    whole, part = (_apply(layer, call, keras.layers.Identity()(x)) for x in (sample, sample[:2]))
    if tuple(whole.shape[1:]) != sizes:
        raise ValueError("its output has another shape than it declares")
    whole, part = (each.detach() if hasattr(each, "detach") else each for each in (whole, part))
    if not np.allclose(whole[:2], part, atol=1e-4):
        raise ValueError("one row's output depends on the others")
    return 1 + len(sizes)


def _fitting(layer: Any, kinds: list[str]) -> list[str]:
    """Keras casts floats to indices without complaint, so indices go by the layer's settings."""
    settings = layer.get_config().keys()
    is_for_indices = settings & {"input_dim", "num_tokens", "num_bins", "vocabulary"}
    is_for_indices = is_for_indices and "bin_boundaries" not in settings
    return [kind for kind in kinds if (_SAMPLES[kind].dtype.kind != "f") == bool(is_for_indices)]


def _call(layer: Any, call: str, sample: Any) -> tuple[int, ...]:
    """Return the shape of a row of a layer's output, which must be one dense tensor."""
    dtype = "string" if sample.dtype.kind == "O" else sample.dtype.name
    symbolic = keras.Input(sample.shape[1:], dtype=dtype)
    output = _apply(layer, call, symbolic)
    rows, *sizes = output.shape
    if rows is not None or not sizes or not all(sizes) or "string" in str(output.dtype):
        raise ValueError("its output is not a batch of numbers")
    return tuple(sizes)


def _apply(layer: Any, call: str, x: Any) -> Any:
    return eval(f"layer({call.format('x')})", {"layer": layer, "x": x})


def _try_on_labels(judge: Any, labels: dict[str, str]) -> dict[str, Any]:
    """Which labels a loss or a metric takes."""
    predictions = np.full((_ROWS, 3), 0.25, "float32")
    kind = "classes" if "Sparse" in type(judge).__name__ else "one-hot"
    if np.ndim(judge(_evaluate(labels[kind]), predictions, sample_weight=None)) > 1:
        raise ValueError("its result is a table")
    return {"labels": kind}


def _try_optimizer(optimizer: Any) -> dict[str, Any]:
    optimizer.get_config()
    return {}


def _family(home: str, base: str, given: Any) -> list[str]:
    path = "keras." + home
    module, sources = _evaluate(path), []
    for name in _classes(module, getattr(module, base)):
        with contextlib.suppress(Exception):
            arguments, _ = _build(f"{path}.{name}", lambda made: {"result": made(given)})
            sources.append(_source(f"{path}.{name}", arguments))
    return sources


def _activations() -> Iterator[str]:
    for name, function in inspect.getmembers(keras.activations, inspect.isfunction):
        with contextlib.suppress(Exception):
            if tuple(function(keras.initializers.Ones()((2, 3))).shape) == (2, 3):
                yield f'"{name}"'


def _quantizations() -> list[str]:
    manual = keras.Model.quantize.__doc__ if hasattr(keras.Model, "quantize") else ""
    return sorted(_quoted(manual))


def _can_quantize(mode: str) -> bool:
    try:
        keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)]).quantize(mode)
    except Exception:
        return False
    return True


_SAMPLES: dict[str, Any] = {}
_FAMILIES = {
    "regularizer": _family("regularizers", "Regularizer", keras.initializers.Ones()((2,))),
    "constraint": _family("constraints", "Constraint", keras.initializers.Ones()((2,))),
    "activation": list(_activations()),
    "learning_rate": _family("optimizers.schedules", "LearningRateSchedule", 1),
}
"""For the parameters whose names end so, every value that this Keras has."""
