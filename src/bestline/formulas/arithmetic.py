"""Vet the Python inside one term of a formula, and rewrite it so that formulaic computes what it says."""

import ast
import re
from functools import reduce
from itertools import pairwise

from bestline.basics import limits
from bestline.basics.errors import InputError
from bestline.basics.names import matching_columns
from bestline.formulas.expressions import FUNCTIONS
from bestline.formulas.vetted import IDENTIFIER, Syntax

_STATEFUL = {"center", "scale", "poly"}
_TRANSFORMS = {"I", "C", *_STATEFUL}
_SYNTAX = (
    *(ast.Expression, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare, ast.keyword),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd),
    *(ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
)


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(arguments), [])


class Arithmetic(ast.NodeTransformer):
    """Lets through only arithmetic on columns, and known functions. Formula supplies the names that begin with _."""

    def __init__(self, syntax: Syntax, term: str) -> None:
        self.syntax, self.term, self._stateful_calls = syntax, term, 0

    def _spelt(self, node: ast.AST) -> str:
        return self.syntax.spelt(ast.unparse(node))

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.BitXor):
            raise InputError(f"In {self.term}, ^ is not a power. Write ** instead.")
        if not isinstance(node, _SYNTAX):
            raise InputError(f"The term {self.term} is not plain arithmetic on columns; a formula cannot run Python.")
        return super().generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return node if isinstance(node.value, int | float) else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return ast.Name("_pi") if ast.unparse(node) == "np.pi" else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.syntax.literals:
            raise InputError(f"In {self.term}, a quoted label can only be compared with a column, by == or !=.")
        if node.id == "pi" and not matching_columns("pi", self.syntax.headers):
            return ast.Name("_pi")
        return ast.Name(self.syntax.identifier(self.syntax.names.get(node.id, node.id)))

    def _label(self, node: ast.expr) -> ast.expr | None:
        """The node, if it could name a category."""
        is_quoted = isinstance(node, ast.Name) and node.id in self.syntax.literals
        return node if is_quoted or re.fullmatch(r"-?[\d.]+|True|False", ast.unparse(node)) else None

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        factors = []
        for operator, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators])):
            pair = ast.Compare(left, [operator], [right])
            self.syntax.steps.append(self._spelt(pair))
            pair = ast.parse(ast.unparse(pair), mode="eval").body  # type: ignore[assignment]
            if isinstance(operator, ast.Eq | ast.NotEq):
                equal = _call(
                    "_equal", *(self._label(side) or self.visit(side) for side in (pair.left, *pair.comparators))
                )
                factors.append(ast.Compare(equal, [operator], [ast.Constant(True)]))
            else:
                factors.append(self.generic_visit(pair))  # type: ignore[arg-type]
        # As a number, because NumPy would add two truth values as a logical or.
        one: ast.expr = ast.Constant(1.0)
        return reduce(lambda product, factor: ast.BinOp(product, ast.Mult(), factor), factors, one)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        divides = isinstance(node.op, ast.Div)
        is_inverse = isinstance(node.op, ast.Pow) and re.fullmatch(r"\(?-[\d.]+\)?", ast.unparse(node.right))
        denominator = self._spelt(node.right if divides else node.left)
        self.generic_visit(node)
        if isinstance(node.op, ast.Pow) and not re.search(f"{IDENTIFIER.pattern}|_pi", ast.unparse(node)):
            raise InputError(f"The term {self.term} raises a number to a power. Write the result, as in 1e3.")
        if (divides or is_inverse) and IDENTIFIER.search(ast.unparse(node.right if divides else node.left)):
            self.syntax.denominators.append(denominator)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = self._spelt(node.func)
        if function not in _TRANSFORMS and function.removeprefix("np.") not in FUNCTIONS:
            allowed = ", ".join([*sorted(_TRANSFORMS), "offset", *FUNCTIONS])
            raise InputError(f"A formula cannot call {function}. It may use: {allowed}.")
        if function == "C":
            return self._categories(node)
        if function == "poly":
            options = [*node.args[1:], *(option.value for option in node.keywords)]
            allowed_options = {"True", "False", *map(str, range(1, limits.DEGREE + 1))}
            if not node.args or any(ast.unparse(option) not in allowed_options for option in options):
                raise InputError(f"poly takes a column and a degree up to {limits.DEGREE}, not {self.term}.")
        elif node.keywords or len(node.args) != 1 + function.endswith(("power", "imum")):
            raise InputError(f"Wrong arguments to {function} in {self.term}.")
        if function.endswith("sign"):
            self.syntax.steps.append(self._spelt(node))
        node.args = [self.visit(argument) for argument in node.args]
        if function in _STATEFUL:
            # formulaic files a call's state under its text, and gives it to only one of two calls that read alike.
            if self._stateful_calls:
                nothing = ast.BinOp(ast.Constant(0), ast.Mult(), ast.Constant(self._stateful_calls))
                node.args[0] = ast.BinOp(node.args[0], ast.Add(), nothing)
            self._stateful_calls += 1
        return node

    def _categories(self, node: ast.Call) -> ast.AST:
        column = self.visit(node.args[0]) if node.args else None
        if not isinstance(column, ast.Name) or column.id not in self.syntax.names:
            raise InputError(f"C takes one column, not {self.term}. Write a comparison as I(x > 0).")
        self.syntax.categorical.append(self.syntax.names[column.id])
        baseline, levels = list[ast.expr](), list[ast.expr]()
        for name, option in [*(("contrasts", a) for a in node.args[1:]), *((k.arg, k.value) for k in node.keywords)]:
            if name == "levels" and isinstance(option, ast.List | ast.Tuple) and not levels:
                levels = option.elts
            elif name == "contrasts" and isinstance(option, ast.Call) and not baseline:
                is_treatment = ast.unparse(option.func) in {"Treatment", "contr.treatment"}
                baseline = [*option.args, *(k.value for k in option.keywords)] if is_treatment else [option]
            else:
                baseline = [node]
        if len(baseline) > 1 or not all(map(self._label, baseline + levels)):
            raise InputError(
                f"Choose a baseline as C(site, Treatment('b')) or C(site, levels=['b', 'a']), not {self.term}."
            )
        return _call(
            "C", _call("_ordered", column, ast.List(baseline), ast.List(levels)) if baseline or levels else column
        )
