"""Reading matrix.yaml: named suites of blocks."""

from __future__ import annotations

import contextlib
import datetime
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from kerasect import backends, places
from kerasect.backends import BACKENDS, DEFAULT_BACKEND, OTHER_BACKENDS
from kerasect.errors import BadInput, suggest
from kerasect.matrix import selectors
from kerasect.model.outcomes import Api, BackendName
from kerasect.text import MEGABYTE, plain_spaces, read_text
from kerasect.yaml_tree import Node, parse_yaml

FORMAT = 1
AXES = ("keras", DEFAULT_BACKEND, "tf_keras", "python", *OTHER_BACKENDS)
FIRST_PROBES = tuple(f"{name}:main" for name in ("nan", "evaluate", "sync", "addn", "xla_amp"))
MAX_REPLICAS = 64


@dataclass(frozen=True)
class Value:
    """Something that the user wrote, and where."""

    text: str
    where: str = ""

    @contextlib.contextmanager
    def located(self) -> Iterator[None]:
        """A context in which a complaint about the input gets this place in front of it."""
        try:
            yield
        except BadInput as problem:
            where = f"{self.where}: " if self.where else ""
            raise BadInput(where + problem.message, problem.hint) from None


Axes = Mapping[str, tuple[Value, ...]]
"""The values that were written for some of the `AXES`."""


@dataclass(frozen=True)
class Block:
    """A part of a suite: every product of its axes' values, less the exclusions."""

    axes: Axes = field(default_factory=dict)
    backend: tuple[BackendName, ...] = ()
    probes: tuple[Value, ...] = tuple(map(Value, FIRST_PROBES))
    replicas: tuple[int, ...] = ()
    api: Api | None = None
    exclude: tuple[Axes, ...] = ()
    constraints: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    as_of: str | None = None
    force: bool = False
    folder: Path = field(default_factory=Path)
    """Where relative paths start."""

    def backends(self, scripts: BackendName | None = None) -> tuple[BackendName, ...]:
        """The backends that it names, or else the script's, or those with an axis of their own."""
        if self.backend or scripts is None:
            with_releases = tuple(name for name in BACKENDS if name in self.axes)
            return self.backend or with_releases or (DEFAULT_BACKEND,)
        return (scripts,)

    def words(self, axis: str) -> set[str]:
        """What was written on one axis, in lower case."""
        return {value.text.lower() for value in self.axes.get(axis, ())}


def default_file() -> Path:
    """The matrix file in the working folder, or else the shipped one."""
    nearby = (Path("matrix.yaml"), Path("matrix.yml"))
    return next((path for path in nearby if path.is_file()), places.shipped("matrix.yaml"))


def load(path: Path, suite: str | None = None) -> list[Block]:
    """Return the blocks of one suite. The whole file is checked."""
    if path.suffix in (".py", ".ipynb", ".md"):
        raise BadInput(f"{path} is not a matrix file.", "To run a script, put --probe before it.")
    root = parse_yaml(plain_spaces(read_text(path, MEGABYTE)), str(path))
    top = _mapping(root, ("format", "default", "suites"))
    if "format" in top and _text(top["format"]) != str(FORMAT):
        raise top["format"].mistake(
            f"this kerasect reads matrix format {FORMAT}.", "Upgrade kerasect."
        )
    if "suites" not in top or not isinstance(top["suites"].value, dict) or not top["suites"].value:
        raise top.get("suites", root).mistake("`suites:` must name at least one suite.")
    suites = {name: _suite(node, path.parent) for name, node in top["suites"].value.items()}
    usual = "quick" if "quick" in suites else next(iter(suites))
    chosen = suite or (_text(top["default"]) if "default" in top else usual)
    if chosen not in suites:
        where = str(path) if suite else top["default"].where
        raise BadInput(f"{where}: there is no suite {chosen!r}.", suggest(chosen, suites))
    return suites[chosen]


def _suite(node: Node, folder: Path) -> list[Block]:
    """A list of blocks; or `blocks:` beside settings that they all start from; or one block."""
    shared: dict[str, Node] = {}
    if isinstance(node.value, dict):
        shared = _mapping(node, (*_READERS, "blocks"))
        node = shared.pop("blocks", Node([Node({}, node.where)], node.where))
    if not _items(node):
        raise node.mistake("this suite has no blocks.", "Add one, like `- keras: 3.9`.")
    return [_block(shared | _mapping(item, tuple(_READERS)), folder) for item in _items(node)]


def _block(given: dict[str, Node], folder: Path) -> Block:
    settings = {key: _READERS[key](value) for key, value in given.items()}
    axes = {axis: settings.pop(axis) for axis in AXES if axis in settings}
    block = Block(axes, **settings, folder=folder)
    if block.api == "tf-keras" and "none" in (block.words("tf_keras") or {"none"}):
        raise given["api"].mistake("`api: tf-keras` needs tf-keras.", "Add `tf-keras: match`.")
    if block.api == "tf-keras" and DEFAULT_BACKEND not in block.backends():
        raise given["api"].mistake("tf-keras runs only on TensorFlow.", "Remove one of them.")
    for unused in OTHER_BACKENDS:
        if unused in axes and unused not in block.backends():
            raise given[unused].mistake(f"`backend` does not list {unused}.", "Add it there.")
    return block


def _mapping(node: Node, allowed: tuple[str, ...]) -> dict[str, Node]:
    if not isinstance(node.value, dict):
        raise node.mistake(
            "expected keys with values.", f"Write `key: value`, with keys such as {allowed[0]}."
        )
    found: dict[str, Node] = {}
    for written, value in node.value.items():
        key = written.lower().replace("-", "_").replace(" ", "_")
        if key not in allowed:
            raise value.mistake(f"unknown key {written!r}.", suggest(key, allowed))
        if key in found:
            raise value.mistake(
                f"{written} is given twice.", "Keep one, or list both values under it."
            )
        found[key] = value
    return found


def _items(node: Node) -> list[Node]:
    return node.value if isinstance(node.value, list) else [node] if node.value else []


def _text(node: Node) -> str:
    if not isinstance(node.value, str) or not node.value:
        raise node.mistake(
            "expected one value here.", "Write a variant as sync:adam, with no space."
        )
    return node.value


def _values(node: Node) -> tuple[Value, ...]:
    values = tuple(
        Value(part, item.where) for item in _items(node) for part in selectors.split(_text(item))
    )
    if not values:
        raise node.mistake("expected at least one value.", "Give one, or remove the key.")
    return values


def _checked(check: Callable[[str], object], *words: str) -> Callable[[Node], tuple[Value, ...]]:
    """A reader of values, each of which is one of `words` or is accepted by `check`."""

    def read(node: Node) -> tuple[Value, ...]:
        values = _values(node)
        for value in values:
            with value.located():
                if value.text.lower() not in words:
                    check(value.text)
        return values

    return read


def _keras(node: Node) -> tuple[Value, ...]:
    values = _checked(selectors.parse)(node)
    for one, other in itertools.pairwise(values):
        # In [>=3.5, <3.8] YAML splits the range in two, which would select every release.
        if one.text.startswith(">") and other.text.startswith("<") and one.where == other.where:
            raise node.mistake(
                "two ranges, or one?", f"For one, write '{one.text},{other.text}' in quotes."
            )
    return values


def replica_count(text: str) -> int:
    """Return the number of replicas that a user wrote."""
    if not (re.fullmatch("[0-9]{1,3}", text) and 1 <= int(text) <= MAX_REPLICAS):
        raise BadInput(f"{text[:40]!r} is not a replica count.", f"Use 1 to {MAX_REPLICAS}.")
    return int(text)


def requirement(text: str) -> str:
    """Return a requirement that a user wrote, in its standard form."""
    try:
        return str(Requirement(text))
    except InvalidRequirement:
        raise BadInput(f"{text[:80]!r} is not a requirement.", "Write it like 'numpy<2'.") from None


def iso_date(text: str) -> str:
    """Return a date that a user wrote, as YYYY-MM-DD."""
    try:
        return datetime.date.fromisoformat(text).isoformat()
    except ValueError:
        raise BadInput(f"{text[:40]!r} is not a date.", "Write it as YYYY-MM-DD.") from None


def _requirements(node: Node) -> tuple[str, ...]:
    found = []
    for item in _items(node):
        with Value("", item.where).located():
            found.append(requirement(item.value if isinstance(item.value, str) else ""))
    return tuple(found)


def _choice(node: Node, meanings: dict[str, Any]) -> Any:
    word = _text(node).lower().replace("_", "-")
    if word not in meanings:
        raise node.mistake(f"{word!r} is not allowed here.", suggest(word, meanings))
    return meanings[word]


def _exclusions(node: Node) -> tuple[Axes, ...]:
    readers = dict.fromkeys(AXES, _checked(selectors.require, "none", "match"))
    readers["backend"] = _checked(backends.named)
    return tuple(
        {axis: readers[axis](value) for axis, value in _mapping(item, tuple(readers)).items()}
        for item in _items(node)
    )


def _backends(node: Node) -> tuple[BackendName, ...]:
    names = (value.text for value in _checked(backends.named)(node))
    return tuple(dict.fromkeys(map(backends.named, names)))


_YES_OR_NO = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}
_READERS: dict[str, Callable[[Node], Any]] = {
    "keras": _keras,
    DEFAULT_BACKEND: _checked(selectors.require, "none"),
    **dict.fromkeys(OTHER_BACKENDS, _checked(selectors.require)),
    "backend": _backends,
    "tf_keras": _checked(selectors.require, "none", "match"),
    "python": _checked(selectors.python_version),
    "probes": _values,
    "replicas": lambda node: tuple(int(value.text) for value in _checked(replica_count)(node)),
    "api": lambda node: _choice(node, {"keras": "keras", "tf-keras": "tf-keras"}),
    "exclude": _exclusions,
    "constraints": _requirements,
    "requirements": _requirements,
    "as_of": lambda node: iso_date(_checked(iso_date)(node)[0].text),
    "force": lambda node: _choice(node, _YES_OR_NO),
}


def flag_values(axis: str, written: Iterable[str]) -> tuple[Value, ...]:
    """An axis as it is given on the command line, where a flag may be repeated."""
    where = f"--{axis.replace('_', '-')}"
    values = tuple(Value(part, where) for text in written for part in selectors.split(text) or [""])
    if not all(value.text for value in values):
        raise BadInput(f"{where} is empty.", "Give a version, or leave the flag out.")
    return values
