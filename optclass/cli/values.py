"""The value of a model's parameter as it is typed: a Python literal in which words need no quotes."""

import ast
import math
import re
from typing import Any

from optclass.core.errors import InvalidInputError
from optclass.core.registry import VALUES, saved_class

_CONSTANTS = {"none": None, "null": None, "true": True, "false": False, "inf": math.inf}
_NAMED_WITH_UNDERSCORES = ("method", "family", "discretizer")
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)(?P<exponent>e[-+]?\d+)?", re.I)
_TOKEN = re.compile(
    r"""
      "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'     # quoted text
    | [A-Za-z_]\w*\s*[(=]                       # a call or a keyword argument
    | (?P<word>[^][{}(),:\s][^][{}(),:]*)
    """,
    re.X,
)


def option_name(parameter: str) -> str:
    """The parameter as the command line spells it."""
    return f"--{parameter.replace('_', '-')}"


def read_value(parameter: str, text: str) -> Any:
    """The value that ``text`` stands for. A gauge, family, metric, discretizer or constraint may be called.

    >>> read_value("class_weight", "{>50K: 3, never married: 1e2}")
    {'>50K': 3, 'never married': 100}
    """
    text = text.strip()
    try:
        value = _evaluate(ast.parse(_TOKEN.sub(_as_python, text), mode="eval").body, parameter)
    except InvalidInputError:
        raise
    except (SyntaxError, ValueError, TypeError) as error:
        if not text.startswith(("[", "{", "(")) and not ("(" in text and parameter in VALUES):
            return text
        cause = "close each bracket, and put quotes around text that holds a bracket or any of , : ="
        raise InvalidInputError(
            f"{option_name(parameter)} {text} cannot be read: {cause if isinstance(error, SyntaxError) else error}."
        ) from error
    if parameter in _NAMED_WITH_UNDERSCORES and isinstance(value, str):
        return value.lower().replace("-", "_")
    return value


def _as_python(token: re.Match[str]) -> str:
    if token["word"] is None:
        return token[0]
    word = token["word"].rstrip()
    if number := _NUMBER.fullmatch(word):
        if not number["exponent"] and "." not in word:
            return str(int(word))
        value = float(word)
        # A count is often typed as 1e6.
        return str(int(value) if number["exponent"] and value.is_integer() and 1 < value < 1e15 else value)
    return word if word.lower() in (*_CONSTANTS, "-inf") else repr(word)


def _evaluate(node: ast.expr | None, parameter: str) -> Any:
    match node:
        case ast.Name(word) if word.lower() in _CONSTANTS:
            return _CONSTANTS[word.lower()]
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate(operand, parameter)
        case ast.List(items) | ast.Tuple(items):
            values = [_evaluate(item, parameter) for item in items]
            return values if isinstance(node, ast.List) else tuple(values)
        case ast.Dict(keys, items):
            labels = [key.id if isinstance(key, ast.Name) else _evaluate(key, parameter) for key in keys]
            return {label: _evaluate(item, parameter) for label, item in zip(labels, items, strict=True)}
        case ast.Call(ast.Name(name), arguments, keywords) if parameter in VALUES:
            classes = {saved.rpartition(".")[2]: saved for saved in VALUES[parameter]}
            if name not in classes:
                raise ValueError(f"there is no class {name}; choose one of {', '.join(classes)}")
            named = {str(keyword.arg): _evaluate(keyword.value, parameter) for keyword in keywords}
            return saved_class(classes[name])(*(_evaluate(argument, parameter) for argument in arguments), **named)
    raise ValueError("use numbers, words, lists and dicts such as {yes: 3}, and put quotes around text with brackets")
