"""Advice is written with Python's arguments. The command respells it with its flags."""

import ast
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_FLAGS: ContextVar[Collection[str]] = ContextVar("the arguments that have flags", default=())
_LITERAL = r"""True|False|-?\d+(?:\.\d+)?|'[^']*'|"[^"]*"|\[[^]]*]|\([^)]*\)|\{[^}]*}"""
_ADVICE = re.compile(rf"(?<![^\s(])([a-z_]+)(?:=({_LITERAL})?|(?=[\s,.]|$))")
_SEPARATORS = {"lines": ":", "values": " ", "na_values": " "}


@contextmanager
def as_flags(names: Collection[str]) -> Iterator[None]:
    token = _FLAGS.set(names)
    try:
        yield
    finally:
        _FLAGS.reset(token)


def spelt(sentence: str) -> str:
    """For where it will be read."""
    return _ADVICE.sub(_as_flag, sentence)


def _as_flag(match: re.Match) -> str:
    name, literal = match.groups()
    # A bare name is an ordinary word, unless it has an underscore.
    if name not in _FLAGS.get() or (match[0] == name and "_" not in name):
        return match[0]
    flag = name.replace("_", "-")
    try:
        value = ast.literal_eval(literal or "True")
    except (ValueError, SyntaxError):
        return match[0]
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    return f"--{flag} {_as_words(value, _SEPARATORS.get(name, ',')) or 'alone'}"


def _as_words(value: Any, separator: str) -> str:
    if isinstance(value, dict):
        value = [f"{key}={each}" for key, each in value.items()]
    words = [str(each) for each in value] if isinstance(value, list | tuple) else [str(value)]
    return shlex.join(words if separator == " " else [separator.join(words)])
