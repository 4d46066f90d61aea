"""Vet a formula's text, and rewrite it for formulaic.

formulaic evaluates Python, even while parsing, so this runs first. It also mangles odd column names,
so it only ever sees generated ones.
"""

import ast
import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from bestline.basics import limits
from bestline.basics.errors import InputError
from bestline.data.observations import as_names
from bestline.data.tables import find_column, matching_columns

_NUMPY = "log log10 log2 log1p exp sqrt cbrt square power sin cos tan arctan sinh cosh tanh abs sign maximum minimum"
FUNCTIONS = {name: getattr(np, name) for name in _NUMPY.split()}
IDENTIFIER = re.compile(r"_column_\d+_")
_TRANSFORMS = {"I", "C", "center", "scale", "poly"}
_SYNTAX = (
    *(ast.Expression, ast.Load, ast.BinOp, ast.UnaryOp, ast.keyword),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd),
    *(ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
)
# Inside a formula these are not arithmetic, and would silently give other terms than they seem to.
_LOOKALIKES = {
    "**": "Write a power as I(x**2), and interactions as a*b.",
    "^": "Write a power as I(x**2).",
    "/": "Write a ratio as I(a/b).",
}


@dataclass
class Syntax:
    """A vetted formula. `right` is safe for formulaic, and names each column by a key of `names`."""

    # As given, but with a dot spelt out if columns were removed from it: those are no inputs of a fit.
    text: str
    response: str = ""
    right: str = ""
    names: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    # Expressions, as the user would write them, that must not pass through zero.
    denominators: list[str] = field(default_factory=list)
    # What the user wrote for each factor of `right`.
    labels: dict[str, str] = field(default_factory=dict)

    def roles(self, inputs: Any = None, categorical: Any = None, standard_errors: str | None = None) -> dict[str, Any]:
        """Arguments for `fit` or `observe`. The inputs default to the formula's columns."""
        return {
            "response": self.response,
            "inputs": inputs or self.columns,
            "categorical": [*as_names("categorical", categorical), *self.categorical],
            "standard_errors": standard_errors,
        }

    def identifier(self, name: str) -> str:
        identifier = next((key for key, known in self.names.items() if known == name), f"_column_{len(self.names)}_")
        self.names[identifier] = name
        return identifier

    def spelt(self, code: str) -> str:
        """Code with the columns' own names."""

        def spell(match: re.Match[str]) -> str:
            name = self.names.get(match[0], match[0])
            return name if name.isidentifier() and name.isascii() and not keyword.iskeyword(name) else f"`{name}`"

        return IDENTIFIER.sub(spell, code)

    def label(self, text: str) -> str:
        """A name or message from formulaic, in the user's words."""
        known = self.names | self.labels
        pattern = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        return re.sub(pattern, lambda match: known[match[0]], text) if known else text


def vet(formula: str, columns: Sequence[str] = ()) -> Syntax:
    """Split and check a formula. A dot stands for all of `columns` but the response."""
    if not isinstance(formula, str):
        raise InputError(f"The formula must be text such as 'y ~ x', not {formula!r}.")
    limits.require_at_most("characters in the formula", len(formula), limits.FORMULA_CHARACTERS, "Shorten it.")
    syntax = Syntax(formula)
    text = re.sub(r"`([^`]*)`", lambda match: f" {syntax.identifier(match[1])} ", formula)
    if re.search(r"[`'\"\\#]", text):
        raise InputError(f"Cannot read the formula {formula!r}. Names with quotes, # or \\ go in `backticks`.")
    try:
        tokens = [(token.kind.value, token.token) for token in tokenize(text)]
    except (FormulaicError, AttributeError) as error:
        raise InputError(f"Cannot read the formula {formula!r}: check its brackets.") from error
    if len(tokens) < 3 or tokens[0][0] != "name" or not tokens[1][1].startswith("~"):
        raise InputError(
            f"The formula must be one column, then ~, then terms, as in 'y ~ x'; got {formula!r}. Put `backticks` "
            "around names with spaces. To fit a transform of the response, add it to the table as a column."
        )
    syntax.response = syntax.names.get(tokens[0][1], tokens[0][1])
    tokens = [("operator", tokens[1][1][1:]), *tokens[2:]]
    limits.require_at_most("* in the formula", tokens.count(("operator", "*")), 12, "List interactions as a:b.")

    removed = [text for (_, before), (_, text) in pairwise(tokens) if before.endswith("-") and text not in {"0", "1"}]
    if removed and all(text != "." for _, text in tokens):
        raise InputError(
            f"In a formula, '- {syntax.spelt(removed[0])}' removes a term. Write a difference as I(a - b)."
        )
    left_out = [find_column(syntax.names.get(name, name), columns) for name in removed]
    others = [c for c in columns if c not in left_out and c not in matching_columns(syntax.response, columns)]
    parts: list[str] = []
    for kind, text in tokens:
        if text in removed and parts[-1].endswith("-"):
            parts[-1] = parts[-1][:-1].rstrip("+")
        elif text == ".":
            if not others:
                raise InputError("There is no column left for '.' to stand for.")
            parts += ["(", *" + ".join(map(syntax.identifier, others)).split(), ")"]
        else:
            parts.append(_rewritten(kind, text, syntax))
    _require_distinct_factors(parts, syntax)
    syntax.right = " ".join(parts)
    if removed:
        spelt = syntax.spelt(" ".join(f"{{{syntax.labels[p[1:-1]]}}}" if p[:1] == "{" else p for p in parts))
        syntax.text = f"`{syntax.response}` ~ {spelt.strip()}"
    syntax.columns = list(dict.fromkeys(syntax.names[key] for key in IDENTIFIER.findall(syntax.right)))
    return syntax


def _rewritten(kind: str, text: str, syntax: Syntax) -> str:
    if kind == "name":
        return text if text in syntax.names else syntax.identifier(text)
    if kind == "python":
        try:
            tree = ast.parse(text.strip(), mode="eval")
            label = syntax.spelt(ast.unparse(tree))
            code = ast.unparse(_Arithmetic(syntax, label).visit(tree))
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise InputError(f"Cannot read the term {syntax.spelt(text)}. Check its brackets and operators.") from error
        syntax.labels[code] = label
        return "{" + code + "}"
    if kind == "value" and text not in {"0", "1"}:
        raise InputError(f"The formula cannot hold a bare {text}. Put arithmetic inside I(), as in I(2*x).")
    if kind == "operator":
        for operator, remedy in _LOOKALIKES.items():
            if operator in text:
                raise InputError(f"In a formula, {operator} is not arithmetic. {remedy}")
        if text.strip("+-*: "):
            raise InputError(
                f"The formula cannot use {text!r}. Join terms with +, * or :. Odd names go in `backticks`."
            )
    return text


def _require_distinct_factors(parts: list[str], syntax: Syntax) -> None:
    """formulaic takes a factor times itself to be that factor."""
    # For each open bracket: all its factors, and those of the product being read.
    stack: list[tuple[set[str], set[str]]] = [(set(), set())]
    for part in parts:
        if part in {"(", "["}:
            stack.append((set(), set()))
        elif part in {")", "]"} or IDENTIFIER.search(part):
            operand = stack.pop()[0] if part in {")", "]"} and len(stack) > 1 else {part.strip("{}")}
            if repeated := operand & stack[-1][1]:
                name = syntax.label(min(repeated))
                raise InputError(f"In a formula, {name} times itself means just {name}. Write I({name}**2).")
            for factors in stack[-1]:
                factors |= operand
        elif "+" in part or "-" in part:
            stack[-1][1].clear()


class _Arithmetic(ast.NodeTransformer):
    """Lets through only arithmetic on columns, and known functions."""

    def __init__(self, syntax: Syntax, term: str) -> None:
        self.syntax, self.term = syntax, term

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.BitXor):
            raise InputError(f"In {self.term}, ^ is not a power. Write ** instead.")
        if not isinstance(node, _SYNTAX):
            raise InputError(f"The term {self.term} is not plain arithmetic on columns; a formula cannot run Python.")
        return super().generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return node if isinstance(node.value, int | float) else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(_rewritten("name", node.id, self.syntax))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        # As a number, because NumPy would add two truth values as a logical or.
        return ast.BinOp(ast.Constant(1.0), ast.Mult(), super().generic_visit(node))  # type: ignore[arg-type]

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Pow) and not IDENTIFIER.search(ast.unparse(node)):
            raise InputError(f"The term {self.term} raises a number to a power. Write the result, as in 1e3.")
        divides = isinstance(node.op, ast.Div)
        if divides or (isinstance(node.op, ast.Pow) and re.fullmatch(r"\(?-[\d.]+\)?", ast.unparse(node.right))):
            denominator = ast.unparse(node.right if divides else node.left)
            self.syntax.denominators += [self.syntax.spelt(denominator)] * bool(IDENTIFIER.search(denominator))
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = self.syntax.spelt(ast.unparse(node.func))
        if function not in _TRANSFORMS and function.removeprefix("np.") not in FUNCTIONS:
            allowed = ", ".join([*sorted(_TRANSFORMS), *FUNCTIONS])
            raise InputError(f"A formula cannot call {function}. It may use: {allowed}.")
        if function == "poly":
            options = [*node.args[1:], *(option.value for option in node.keywords)]
            allowed_options = {"True", "False", *map(str, range(1, limits.DEGREE + 1))}
            if any(ast.unparse(option) not in allowed_options for option in options):
                raise InputError(f"poly takes a column and a degree up to {limits.DEGREE}, not {self.term}.")
        elif node.keywords or len(node.args) != 1 + function.endswith(("power", "imum")):
            raise InputError(f"Wrong arguments to {function} in {self.term}.")
        node.args = [self.visit(argument) for argument in node.args]
        if function == "C":
            if not isinstance(node.args[0], ast.Name):
                raise InputError(f"C takes one column, not {self.term}. Write a comparison as I(x > 0).")
            self.syntax.categorical.append(self.syntax.names[node.args[0].id])
        return node
