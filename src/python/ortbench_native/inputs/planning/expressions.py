"""Dimension names that are arithmetic, such as `past_sequence_length + sequence_length`."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "min": min,
    "max": max,
}


def _value(tree: ast.expr, size_of: Callable[[str], int]) -> Any:
    match tree:
        case ast.Constant(value=int() as number):
            return number
        case ast.Name(id=name):
            return size_of(name)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, size_of), _value(right, size_of))
        case ast.Call(func=ast.Name(id=name), args=arguments) if name.lower() in _FUNCTIONS:
            return _FUNCTIONS[name.lower()](*(_value(item, size_of) for item in arguments))
    raise SyntaxError


def operands_of(name: str) -> list[str] | None:
    """Returns the dimension names in an expression, or None if `name` is a plain name."""
    # A bare hyphen joins words, as in `batch-size`.
    if name.replace("-", "_").isidentifier() and not name.rpartition("-")[2].isdigit():
        return None
    found: list[str] = []

    def record_operand(operand: str) -> int:
        found.append(operand)
        return 64 + len(found)

    try:
        _value(ast.parse(name.strip(), mode="eval").body, record_operand)
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError):
        return None
    return found


def evaluate(name: str, sizes: Mapping[str, int]) -> int:
    try:
        return max(0, int(_value(ast.parse(name.strip(), mode="eval").body, sizes.__getitem__)))
    except ZeroDivisionError:
        return 0
