"""Plain arithmetic on names, with exact derivatives. It is interpreted node by node, so no Python runs."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from bestline.basics import limits
from bestline.basics.errors import InputError

# Each function's derivative, from its argument x and its value y.
_SLOPES: dict[str, Callable[[Any, Any], Any]] = {
    "log": lambda x, y: 1 / x,
    "log10": lambda x, y: 1 / (x * np.log(10)),
    "log2": lambda x, y: 1 / (x * np.log(2)),
    "log1p": lambda x, y: 1 / (1 + x),
    "exp": lambda x, y: y,
    "sqrt": lambda x, y: 0.5 / y,
    "cbrt": lambda x, y: 1 / (3 * y**2),
    "square": lambda x, y: 2 * x,
    "sin": lambda x, y: np.cos(x),
    "cos": lambda x, y: -np.sin(x),
    "tan": lambda x, y: 1 + y**2,
    "arctan": lambda x, y: 1 / (1 + x**2),
    "sinh": lambda x, y: np.cosh(x),
    "cosh": lambda x, y: np.sinh(x),
    "tanh": lambda x, y: 1 - y**2,
    "abs": lambda x, y: np.sign(x),
    "sign": lambda x, y: 0 * x,
}
# Each operation's derivatives by its two arguments a and b, from those and its value y.
_PAIRS: dict[Any, tuple[Callable[[Any, Any, Any], Any], ...]] = {
    np.add: (lambda a, b, y: 1.0, lambda a, b, y: 1.0),
    np.subtract: (lambda a, b, y: 1.0, lambda a, b, y: -1.0),
    np.multiply: (lambda a, b, y: b, lambda a, b, y: a),
    np.divide: (lambda a, b, y: 1 / b, lambda a, b, y: -y / b),
    np.power: (lambda a, b, y: b * a ** (b - 1), lambda a, b, y: y * np.log(np.where(a == 0, 1, a))),
    np.maximum: (lambda a, b, y: 1.0 * (a >= b), lambda a, b, y: 1.0 * (a < b)),
    np.minimum: (lambda a, b, y: 1.0 * (a <= b), lambda a, b, y: 1.0 * (a > b)),
}
_OPERATORS = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power}
_COMPARISONS = {ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal}
_COMPARISONS |= {ast.Eq: np.equal, ast.NotEq: np.not_equal}
FUNCTIONS = {name: getattr(np, name) for name in [*_SLOPES, "power", "maximum", "minimum"]}

# A value, and its derivatives by name.
type Dual = tuple[Any, dict[str, Any]]


def quoted(name: str) -> str:
    """A name as a formula writes it."""
    is_plain = name.isidentifier() and name == unicodedata.normalize("NFKC", name) and not keyword.iskeyword(name)
    return name if is_plain else f"`{name}`"


def require_few_operators(code: str) -> None:
    """Each one nests the syntax tree a level deeper, and the work grows with the square of that depth."""
    count = len(re.findall(r"\*\*|[-+*/(]", code))
    limits.require_at_most("operators in one term", count, limits.TERM_OPERATORS, "Give it a column of its own.")


class Expression:
    """`names` lists what it needs values for. `pi` is the number, unless it is among the `known` names.

    A categorical column's value is a function that says which rows have a label.
    """

    def __init__(self, text: str, known: Collection[str] = ()) -> None:
        if not isinstance(text, str):
            raise InputError(f"An expression must be text such as 'log(2) / k', not {text!r}.")
        limits.require_at_most("characters in the formula", len(text), limits.FORMULA_CHARACTERS, "Shorten it.")
        self._given = text
        self.names = list[str]()
        self._labels = dict[str, str]()

        def hidden(match: re.Match[str]) -> str:
            """Python would refuse a keyword, and respell other letters."""
            if match[3]:
                key = f"_label{len(self._labels)}"
                self._labels[key] = match[3][1:-1]
                return key
            name = match[1] if match[2] is None else match[2]
            if name in {"pi", "True", "False"} and name not in known:
                return name
            self.names += [name] if name not in self.names else []
            return f"_{self.names.index(name)}"

        code = re.sub(
            r"""`([^`]*)`|(?<![\w.])(?!np\.)([^\W\d]\w*)\b(?!\s*\()|('[^']*'|"[^"]*")""", hidden, text.strip()
        )
        require_few_operators(code)
        try:
            self._tree = ast.parse(code.replace("\n", " "), mode="eval").body
            self.evaluate(dict.fromkeys(self.names))
        except (SyntaxError, RecursionError, MemoryError, OverflowError) as error:
            raise InputError(f"Cannot read {text!r}. Check its brackets and operators.") from error
        self.text = self.spelt({name: quoted(name) for name in self.names})

    def spelt(self, words: Mapping[str, str]) -> str:
        """In a standard spacing, with a word in place of each name."""
        spellings = {f"_{k}": words[name] for k, name in enumerate(self.names)}
        spellings |= {key: f'"{label}"' if "'" in label else f"'{label}'" for key, label in self._labels.items()}
        return re.sub(r"\b_(?:label)?\d+\b", lambda match: spellings[match[0]], ast.unparse(self._tree))

    def is_linear_in(self, names: Collection[str]) -> bool:
        """Whether it is a sum of parts that each hold at most one of these names, as a factor."""
        keys = {f"_{self.names.index(name)}" for name in names}

        def degree(node: ast.AST) -> int:
            match node:
                case ast.Name(id=key):
                    return key in keys
                case ast.UnaryOp(operand=inner) | ast.Call(func=ast.Name(id="I"), args=[inner]):
                    return degree(inner)
                case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
                    return max(degree(left), degree(right))
                case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as op, right=right):
                    return degree(left) + degree(right) * (1 + isinstance(op, ast.Div))
            return 2 * any(map(degree, ast.iter_child_nodes(node)))

        return degree(self._tree) <= 1

    def evaluate(self, values: Mapping[str, Any], by: Collection[str] = ()) -> Dual:
        """The value, and its derivatives `by` those of the names that it depends on. NaN where it is undefined.

        A value of None stands for any number or label, so that only the syntax is checked.
        """
        known = {f"_{k}": (values[name], {name: 1.0} if name in by else {}) for k, name in enumerate(self.names)}
        with np.errstate(all="ignore"):
            return self._at(self._tree, known | {"pi": (np.float64(np.pi), {})})

    def _at(self, node: ast.AST, known: dict[str, Dual]) -> Dual:
        match node:
            case ast.Constant(value=int() | float() as number):
                return np.float64(number), {}
            case ast.Name(id=name) if name in self._labels:
                raise InputError(
                    f"In {self._given!r}, a quoted label can only be compared with a categorical column, by == or !=. "
                    "Names go in `backticks`, and a formula cannot run Python."
                )
            case ast.Name(id=name) if name in known:
                if callable(known[name][0]):
                    column = quoted(self.names[int(name[1:])])
                    raise InputError(
                        f"{column} is categorical, so a curve can only compare it with a label, as in "
                        f"({column} == 'a'). Or fix it in the target."
                    )
                return (np.float64(1), {}) if known[name][0] is None else known[name]
            case ast.Attribute(value=ast.Name(id="np"), attr="pi"):
                return known["pi"]
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return _paired(np.multiply, (-1.0 if isinstance(sign, ast.USub) else 1.0, {}), self._at(operand, known))
            case ast.BinOp(op=ast.BitXor()):
                raise InputError(f"In {self._given!r}, ^ is not a power. Write ** instead.")
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _paired(_OPERATORS[type(op)], self._at(left, known), self._at(right, known))
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _COMPARISONS:
                for side, other in [(left, right), (right, left)] if isinstance(op, ast.Eq | ast.NotEq) else ():
                    has = known.get(ast.unparse(side), [0])[0]
                    key = ast.unparse(other)
                    if has is None and key in self._labels:
                        return np.float64(1), {}
                    if callable(has) and (key in self._labels or re.fullmatch(r"-?[\d.]+|True|False", key)):
                        return 1.0 * (has(self._labels.get(key, key)) == isinstance(op, ast.Eq)), {}
                return 1.0 * _COMPARISONS[type(op)](self._at(left, known)[0], self._at(right, known)[0]), {}
            case ast.Call(func=function, args=arguments, keywords=[]):
                return self._call(ast.unparse(function).removeprefix("np."), [self._at(a, known) for a in arguments])
        raise InputError(f"{self._given!r} is not plain arithmetic; a formula cannot run Python.")

    def _call(self, name: str, arguments: list[Dual]) -> Dual:
        if name != "I" and name not in FUNCTIONS:
            raise InputError(f"{self._given!r} cannot call {name}. It may use: {', '.join(FUNCTIONS)}.")
        if len(arguments) != 1 + (FUNCTIONS.get(name) in _PAIRS):
            raise InputError(f"Wrong arguments to {name} in {self._given!r}.")
        if name == "I":
            return arguments[0]
        if len(arguments) == 2:
            return _paired(FUNCTIONS[name], *arguments)
        x, slopes = arguments[0]
        y = FUNCTIONS[name](arguments[0][0])
        return y, _chained(slopes, _SLOPES[name](x, y)) if slopes else {}


def _chained(slopes: dict[str, Any], factor: Any) -> dict[str, Any]:
    return slopes if isinstance(factor, float) and factor == 1 else {k: factor * slope for k, slope in slopes.items()}


def _paired(operation: Any, *pair: Dual) -> Dual:
    (a, _), (b, b_slopes) = pair
    y = operation(a, b)
    total = dict[str, Any]()
    if operation is np.power and b_slopes and np.any(a < 0):
        y = np.where(a < 0, np.nan, y)  # It has a value at a whole exponent, but at none nearby.
    for (_, slopes), rule in zip(pair, _PAIRS[operation]):
        for name, slope in _chained(slopes, rule(a, b, y)).items() if slopes else ():
            total[name] = total[name] + slope if name in total else slope
    return y, total
