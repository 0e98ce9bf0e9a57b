"""Small changes that make a script plainer. Any of one kind can be made together."""

from __future__ import annotations

import ast
import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Edit = dict[ast.AST, Any]
"""For some nodes, what takes their place: a node, a list of statements, or None for nothing."""

_COUNTS = ("epochs", "steps_per_epoch", "validation_steps")
_LARGEST_SMALL = 8


def applied(tree: ast.Module, edits: Sequence[Edit]) -> ast.Module:
    """Return a copy of a script with these edits."""
    changes = {node: new for edit in edits for node, new in edit.items()}

    def rebuilt(node: Any) -> Any:
        if isinstance(node, list):
            items = (rebuilt(each) for each in node)
            lists = (each if isinstance(each, list) else [each] for each in items)
            return [each for items in lists for each in items if each is not _GONE]
        if not isinstance(node, ast.AST):
            return node
        if node in changes:
            return _GONE if changes[node] is None else rebuilt(changes[node])
        new = copy.copy(node)
        for name, value in ast.iter_fields(node):
            value = rebuilt(value)
            is_emptied = name == "body" and value == []
            setattr(new, name, [ast.Pass()] if is_emptied else None if value is _GONE else value)
        return new

    return ast.fix_missing_locations(rebuilt(tree))  # type: ignore[no-any-return]


_GONE = object()


def smaller_numbers(tree: ast.Module) -> Iterator[Edit]:
    """Fewer epochs, rows and units. Equal numbers change together, since shapes must agree."""
    counts = [n.value for n in ast.walk(tree) if isinstance(n, ast.keyword) and n.arg in _COUNTS]
    for node in counts:
        if not (isinstance(node, ast.Constant) and node.value == 1):
            yield {node: ast.Constant(1)}
    by_value: dict[int, list[ast.AST]] = {}
    for node in _nodes(tree, ast.Constant):
        if type(node.value) is int and node.value > _LARGEST_SMALL and node not in counts:
            by_value.setdefault(node.value, []).append(node)
    for value, nodes in sorted(by_value.items()):
        # Rows must still outnumber a batch, and images must still survive a convolution.
        yield dict.fromkeys(nodes, ast.Constant(_LARGEST_SMALL if value >= 20 else 4))


def fewer_options(tree: ast.Module) -> Iterator[Edit]:
    """Leave out an argument, or one of a list's layers, callbacks or metrics."""
    optional: list[ast.AST] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            optional += node.keywords
            if getattr(node.func, "id", "") == "print":
                optional += node.args
        elif isinstance(node, ast.List) and isinstance(node.ctx, ast.Load):
            optional += [each for each in node.elts if not _is_number(each)]
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            optional += node.decorator_list
        elif isinstance(node, ast.arguments):
            pairs = zip(node.args[::-1], node.defaults[::-1], strict=False)
            yield from (dict.fromkeys(pair) for pair in pairs)
    for node in optional:
        yield {node: None}
    yield from _entries(tree)


def _entries(tree: ast.Module) -> list[Edit]:
    """An input must leave the model and the data together, whether it goes by name or by place."""
    entries: dict[object, Edit] = defaultdict(dict)
    for node in _nodes(tree, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if isinstance(key, ast.Constant):
                entries[key.value] |= {key: None, value: None}
    for node in _nodes(tree, ast.List):
        for place, each in enumerate(node.elts):
            if isinstance(node.ctx, ast.Load) and len(node.elts) > 1 and not _is_number(each):
                entries[place, len(node.elts)][each] = None
    return [edit for edit in entries.values() if len(edit) > 1]


def less_nesting(tree: ast.Module) -> Iterator[Edit]:
    """Put a layer's input in place of its output, or a block in place of what is around it."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Call(), args=[ast.List([given, *_])]):
                yield {node: given}
            case ast.Call(ast.Call() | ast.Attribute(value=ast.Name("self")), [given, *_]):
                yield {node: given}
            case ast.Call(func=ast.Attribute(value=given, attr="astype" | "shuffle" | "prefetch")):
                yield {node: given}
            case ast.Call(func=ast.Attribute(attr="displayhook"), args=[given]):  # A cell's value.
                yield {node: given}
            case (
                ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div())
                | ast.IfExp(body=left)
            ):
                yield {node: left}
            case ast.With() | ast.If() | ast.For() | ast.Try():
                yield {node: node.body}


def inlined(tree: ast.Module) -> Iterator[Edit]:
    """Put a constant, another name for a value, or a short function's body where it is used."""
    names = list(_nodes(tree, ast.Name))
    yield from _inlined_names(tree, names)
    for node in tree.body:
        match node:
            case ast.FunctionDef(body=[ast.Return(ast.expr() as value)]):
                yield from _inlined_result(tree, node, value)
            case ast.FunctionDef(name, decorator_list=[]) if sum(n.id == name for n in names) == 1:
                yield from _inlined_call(tree, node)
    for node in _nodes(tree, ast.FunctionDef):
        match node.body[-2:]:
            case [
                ast.Assign([ast.Name(name)], value) as last,
                ast.Return(ast.Name(same) as result),
            ]:
                yield from [{last: None, result: value}] if name == same else []


def plain_messages(tree: ast.Module) -> Edit:
    """Take the values out of the messages of assertions, as they may be private."""
    messages = (node.msg for node in _nodes(tree, ast.Assert) if node.msg)
    values = (value for message in messages for value in _nodes(message, ast.FormattedValue))
    return dict.fromkeys(values, ast.Constant("..."))


def tidied(tree: ast.Module) -> Edit:
    """Leave out unused imports from a list of them, unused targets and annotations."""
    read = {name.id for name in _nodes(tree, ast.Name) if isinstance(name.ctx, ast.Load)}
    read |= {name.id for n in _nodes(tree, ast.AugAssign) for name in _nodes(n, ast.Name)}
    edit: Edit = {}
    in_classes = {each for node in _nodes(tree, ast.ClassDef) for each in node.body}
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(names=aliases) | ast.Import(names=aliases):
                unused = [a for a in aliases if (a.asname or a.name).partition(".")[0] not in read]
                edit |= dict.fromkeys(unused if len(unused) < len(aliases) else ())
            case ast.Assign([ast.Name(name)], value) if name not in read and node not in in_classes:
                edit[node] = ast.Expr(value)
            case ast.Attribute(attr="displayhook"):
                edit[node] = ast.Name("print")
            case (
                ast.arg(annotation=ast.expr() as said) | ast.FunctionDef(returns=ast.expr() as said)
            ):
                edit[said] = None
    return edit


def _inlined_names(tree: ast.Module, names: list[ast.Name]) -> Iterator[Edit]:
    stored = [name for name in names if not isinstance(name.ctx, ast.Load)]
    stores = Counter([*(name.id for name in stored), *(a.arg for a in _nodes(tree, ast.arg))])
    for node in _nodes(tree, ast.Assign):
        match node:
            case ast.Assign([ast.Name(name)], value) if stores[name] == 1:
                # Only an earlier name will do, or two could stand for each other without end.
                earlier = {each.id for each in stored if each.lineno < node.lineno}
                if _is_number(value) or getattr(value, "id", None) in earlier:
                    yield {node: None} | {each: value for each in names if each.id == name}


def _inlined_result(tree: ast.Module, function: ast.FunctionDef, value: ast.expr) -> Iterator[Edit]:
    calls = [n for n in _nodes(tree, ast.Call) if getattr(n.func, "id", "") == function.name]
    is_recursive = bool({*calls}.intersection(ast.walk(value)))
    if calls and not is_recursive and (len(calls) == 1 or not function.args.args):
        given = _arguments(calls[0], function)
        parameters = {name: given[name.id] for name in _nodes(value, ast.Name) if name.id in given}
        yield {function: None} | dict.fromkeys(calls, value) | parameters


def _arguments(call: ast.Call, function: ast.FunctionDef) -> dict[str, ast.expr]:
    parameters = [each.arg for each in function.args.args]
    given = dict(zip(parameters[::-1], function.args.defaults[::-1], strict=False))
    given |= dict(zip(parameters, call.args, strict=False))
    return given | {each.arg: each.value for each in call.keywords if each.arg}


def _inlined_call(tree: ast.Module, function: ast.FunctionDef) -> Iterator[Edit]:
    *body, last = function.body
    returned = last.value if isinstance(last, ast.Return) else None
    body += [] if isinstance(last, ast.Return) else [last]
    if any(isinstance(n, ast.Return | ast.Yield) for each in body for n in ast.walk(each)):
        return
    for node in _nodes(tree, ast.Expr | ast.Assign):
        call = node.value
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == function.name:
            given = _arguments(call, function)
            pairs = [(ast.Name(name, ast.Store()), value) for name, value in given.items()]
            targets = getattr(node, "targets", []) if returned else []
            steps = [*_assignments(pairs), *body, *_assignments((t, returned) for t in targets)]
            yield {
                function: None,
                node: steps + ([ast.Expr(returned)] if returned and not targets else []),
            }


def _assignments(pairs: Iterable[tuple[ast.expr, Any]]) -> list[ast.stmt]:
    differing = (pair for pair in pairs if ast.unparse(pair[0]) != ast.unparse(pair[1]))
    return [ast.Assign([target], value) for target, value in differing]


def _nodes(tree: ast.AST, kind: Any) -> Iterator[Any]:
    return (node for node in ast.walk(tree) if isinstance(node, kind))


def _is_number(node: ast.expr) -> bool:
    """Whether it is a number, or a shape."""
    if isinstance(node, ast.Tuple):
        return all(map(_is_number, node.elts))
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)
