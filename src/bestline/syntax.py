"""Vet a formula's text. formulaic evaluates Python, even while parsing, so this runs first."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from bestline import limits
from bestline.errors import InputError

_NUMPY = "log log10 log2 log1p exp sqrt cbrt square power sin cos tan arctan sinh cosh tanh abs sign maximum minimum"
FUNCTIONS = {name: getattr(np, name) for name in _NUMPY.split()}
_TRANSFORMS = {"I", "C", "center", "scale", "poly"}
_SYNTAX = (
    *(ast.Expression, ast.Load, ast.Name, ast.BinOp, ast.UnaryOp, ast.Compare, ast.keyword),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd),
    *(ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
)
# Inside a formula these are not arithmetic, and would silently give other terms than they seem to.
_LOOKALIKES = {
    "**": "Write a power as I(x**2), and interactions as a*b.",
    "^": "Write a power as I(x**2).",
    "/": "Write a ratio as I(a/b).",
}


@dataclass(frozen=True)
class Syntax:
    """A vetted formula. `right` is safe to hand to formulaic."""

    response: str
    right: str
    columns: tuple[str, ...]
    categorical: tuple[str, ...]


def vet(formula: str, columns: Sequence[str] = ()) -> Syntax:
    """Split and check a formula. A dot stands for all of `columns` but the response."""
    if not isinstance(formula, str):
        raise InputError(f"The formula must be text such as 'y ~ x', not {formula!r}.")
    limits.require_at_most("characters in the formula", len(formula), limits.FORMULA_CHARACTERS, "Shorten it.")
    try:
        tokens = [(token.kind.value, token.token) for token in tokenize(formula)]
    except (FormulaicError, AttributeError) as error:
        raise InputError(f"Cannot read the formula {formula!r}: check its brackets and quotes.") from error
    if len(tokens) < 3 or tokens[0][0] != "name" or not tokens[1][1].startswith("~"):
        raise InputError(
            f"The formula must be one column, then ~, then terms, as in 'y ~ x'; got {formula!r}. Put `backticks` "
            "around names with spaces. To fit a transform of the response, add it to the table as a column."
        )
    response = tokens[0][1]
    tokens = [("operator", tokens[1][1][1:]), *tokens[2:]]
    has_dot = any(text == "." for _, text in tokens)
    names: list[str] = []
    categorical: list[str] = []
    parts = []
    interactions = 0
    for position, (kind, text) in enumerate(tokens):
        before = tokens[position - 1][1]
        if before.endswith("-") and text not in {"0", "1"} and not has_dot and position:
            raise InputError(f"In a formula, '- {text}' removes a term. Write a difference as I(a - b).")
        if text == ".":
            others = [name for name in columns if name != response]
            names += others
            text = "(" + " + ".join(f"`{name}`" for name in others or ["."]) + ")"
            if any("`" in name for name in others):
                raise InputError("A column has a backtick in its name, so '.' cannot stand for it. Rename it.")
        elif kind == "name":
            if before in {"*", ":"} and tokens[position - 2][1] == text:
                raise InputError(f"In a formula, {text}{before}{text} means just {text}. Write I({text}**2).")
            names.append(text)
            text = f"`{text}`"
        elif kind == "python":
            used = _vet_python(text)
            names += used
            categorical += used if re.fullmatch(r"C\(\s*(`[^`]*`|\w+)\s*\)", text) else []
            text = "{" + text + "}"
        elif kind == "value" and text not in {"0", "1"}:
            raise InputError(f"The formula cannot hold a bare {text}. Put arithmetic inside I(), as in I(2*x).")
        elif kind == "operator":
            _vet_operator(text)
            interactions += text == "*"
        parts.append(text)
    limits.require_at_most("* in the formula", interactions, 12, "List the interactions that matter as a:b.")
    return Syntax(response, " ".join(parts), tuple(dict.fromkeys(names)), tuple(categorical))


def _vet_operator(text: str) -> None:
    for operator, remedy in _LOOKALIKES.items():
        if operator in text:
            raise InputError(f"In a formula, {operator} is not arithmetic. {remedy}")
    if text.strip("+-*: "):
        raise InputError(
            f"The formula cannot use {text!r}. Join terms with +, * or :, and put odd names in `backticks`."
        )


def parse_python(code: str) -> tuple[ast.Expression, dict[str, str]]:
    """The expression's tree, and the backticked names behind its stand-in identifiers."""
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        quoted[identifier := f"quoted_column_{len(quoted)}"] = match[1]
        return identifier

    # Quotes inside backticks could make formulaic see other code than we do.
    return ast.parse(re.sub(r"`([^`'\"\\]*)`", stand_in, code).strip(), mode="eval"), quoted


def _vet_python(code: str) -> list[str]:
    """The columns that a term uses, if it is only arithmetic and known functions."""
    try:
        if re.search(r"['\"\\#]", code):
            raise InputError(f"The term {code} cannot hold quotes, # or backslashes. Put names in `backticks`.")
        tree, quoted = parse_python(code)
        names = _columns(tree, code)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise InputError(f"Cannot read the term {code}. Check its brackets and operators.") from error
    return [quoted.get(name, name) for name in names]


def _columns(node: ast.AST, code: str) -> list[str]:
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        function = ast.unparse(node.func)
        if function not in _TRANSFORMS and function.removeprefix("np.") not in FUNCTIONS:
            allowed = ", ".join([*sorted(_TRANSFORMS), *FUNCTIONS])
            raise InputError(f"A formula cannot call {function}. It may use: {allowed}.")
        if function == "poly":
            options = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
            allowed_options = {"True", "False", *map(str, range(1, limits.DEGREE + 1))}
            if any(ast.unparse(option) not in allowed_options for option in options):
                raise InputError(f"poly takes a column and a degree up to {limits.DEGREE}, not {code}.")
        elif node.keywords or len(node.args) != 1 + function.endswith(("power", "imum")):
            raise InputError(f"Wrong arguments to {function} in {code}.")
        children.remove(node.func)
    elif isinstance(node, ast.BitXor):
        raise InputError(f"In {code}, ^ is not a power. Write ** instead.")
    elif isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return []
    elif isinstance(node, ast.Name):
        return [node.id]
    elif not isinstance(node, _SYNTAX):
        raise InputError(f"The term {code} is not plain arithmetic on columns, and a formula cannot run Python.")
    names = [name for child in children for name in _columns(child, code)]
    if not names and isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        raise InputError(f"The term {code} raises a number to a power. Write the result instead, as in 1e3.")
    return names
