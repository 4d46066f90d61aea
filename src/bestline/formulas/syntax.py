"""Vet a formula's text, and rewrite it for formulaic.

formulaic evaluates Python, even while parsing, so this runs first. It also mangles odd column names,
so it only ever sees generated ones.
"""

import ast
import keyword
import re
from collections.abc import Sequence
from itertools import pairwise

from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from bestline.basics import limits
from bestline.basics.errors import InputError, unknown
from bestline.basics.names import find_column, matching_columns
from bestline.formulas.arithmetic import Arithmetic
from bestline.formulas.expressions import Expression, require_few_operators
from bestline.formulas.vetted import IDENTIFIER, Syntax

# Inside a formula these are not arithmetic, and would silently give other terms than they seem to.
_LOOKALIKES = {
    "**": "Write a power as I(x**2), and interactions as a*b.",
    "^": "Write a power as I(x**2).",
    "/": "Write a ratio as I(a/b).",
}


def mentioned(formula: str) -> list[str]:
    """The words that may be columns. Some are not, so this is only a hint to where a table's header is."""
    pairs = re.findall(r"`([^`]*)`|([^\W\d][\w.]*)\b(?!\s*\()", formula[:1000]) if isinstance(formula, str) else []
    return [in_backticks or bare for in_backticks, bare in pairs]


def sides(formula: str, columns: Sequence[str]) -> tuple[Syntax, str]:
    """A syntax that has only its response so far, and the text to the right of the tilde."""
    if not isinstance(formula, str):
        raise InputError(f"The formula must be text such as 'y ~ x', not {formula!r}.")
    limits.require_at_most("characters in the formula", len(formula), limits.FORMULA_CHARACTERS, "Shorten it.")
    syntax = Syntax(formula, columns)
    match = re.fullmatch(r"((?:`[^`]*`|[^`~])*)~(.*\S.*)", formula, re.DOTALL)
    left = match[1].strip() if match else ""
    if name := re.fullmatch(r"`([^`]*)`|([\w.]+)", left):
        syntax.response = name[1] if name[2] is None else name[2]
        syntax.left = f"`{syntax.response}`"
        syntax.response_columns = [syntax.response]
    elif re.fullmatch(r"[\w.]+\(.*\)|\{.*\}", left):
        expression = Expression(left.strip("{}"), columns)
        syntax.response = syntax.left = expression.text if left[0] != "{" else f"I({expression.text})"
        syntax.response_columns = expression.names
    else:
        raise InputError(
            f"The formula must be one column, then ~, then terms, as in 'y ~ x' or 'log(y) ~ x'; got {formula!r}. "
            "Put `backticks` around names with spaces, and arithmetic inside I()."
        )
    assert match
    return syntax, match[2]


def _tokens(right: str, syntax: Syntax) -> list[tuple[str, str]]:
    """With generated names for all that formulaic or Python would misread: odd names, keywords and quoted labels."""

    def hidden(match: re.Match[str]) -> str:
        name = match[1]
        label = match[2] if match[3] is None else match[3]
        word = match[4]
        if word and not ((keyword.iskeyword(word) or not word.isascii()) and matching_columns(word, syntax.headers)):
            return word
        return f" {syntax.identifier(word or name) if label is None else syntax.literal(label)} "

    text = re.sub(r"""`([^`]*)`|'([^'`]*)'|"([^"`]*)"|(?<![\w.])([^\W\d]\w*)(?![\w.])""", hidden, right)
    if re.search(r"[`'\"\\#]", text):
        raise InputError(f"Cannot read the formula {syntax.text!r}. Names with quotes, # or \\ go in `backticks`.")
    try:
        return [("operator", ""), *((token.kind.value, token.token) for token in tokenize(text))]
    except (FormulaicError, AttributeError) as error:
        raise InputError(f"Cannot read the formula {syntax.text!r}: check its brackets.") from error


def _without_offsets(tokens: list[tuple[str, str]], syntax: Syntax) -> list[tuple[str, str]]:
    kept = list[tuple[str, str]]()
    depth = 0
    for (_, before), (kind, text), (_, after) in zip([("", ""), *tokens], tokens, [*tokens[1:], ("", "")]):
        depth += (text == "(") - (text == ")")
        if kind == "python" and (inner := re.fullmatch(r"offset\s*\((.*)\)", text.strip(), re.DOTALL)):
            if depth or before not in {"", "+"} or after.strip("+-"):
                raise InputError("An offset is added to the other terms, as in 'y ~ x + offset(z)'.")
            syntax.offset_code += _rewritten(kind, inner[1], syntax)
            syntax.offsets.append(syntax.spelt(ast.unparse(ast.parse(inner[1].strip()))))
            kept = kept[:-1] if before else [*kept, ("value", "1")]
        else:
            kept.append((kind, text))
    return kept


def _require_no_coefficients(syntax: Syntax, right: str) -> None:
    """Arithmetic on columns and on other names is a curve whose start was forgotten."""
    try:
        names = Expression(right, syntax.headers).names
    except InputError:
        return
    others = [name for name in names if not matching_columns(name, syntax.headers)]
    if others and len(others) < len(names) and re.search(r"[*/]", right):
        example = ", ".join(f"{name!r}: 1" for name in others)
        raise InputError(
            f"{unknown('column', others[0], syntax.headers)} If this is a curve, give a first guess at each "
            f"coefficient: start={{{example}}}."
        )


def vet(formula: str, columns: Sequence[str] = ()) -> Syntax:
    """Split and check a formula. A dot stands for all of `columns` but the response."""
    syntax, right = sides(formula, columns)
    _require_no_coefficients(syntax, right)
    tokens = _without_offsets(_tokens(right, syntax), syntax)
    limits.require_at_most("* in the formula", tokens.count(("operator", "*")), 12, "List interactions as a:b.")

    removed = [text for (_, before), (_, text) in pairwise(tokens) if before.endswith("-") and text not in {"0", "1"}]
    if removed and all(text != "." for _, text in tokens):
        raise InputError(
            f"In a formula, '- {syntax.spelt(removed[0])}' removes a term. Write a difference as I(a - b)."
        )
    left_out = [find_column(syntax.names.get(name, name), columns) for name in removed]
    taken = [header for name in syntax.response_columns for header in matching_columns(name, columns)]
    others = [c for c in columns if c not in left_out and c not in taken]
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
        syntax.text = f"{syntax.left} ~ {spelt.strip()}" + "".join(f" + offset({text})" for text in syntax.offsets)
    syntax.columns = list(
        dict.fromkeys(syntax.names[key] for key in IDENTIFIER.findall(syntax.right + syntax.offset_code))
    )
    return syntax


def _rewritten(kind: str, text: str, syntax: Syntax) -> str:
    if kind == "name":
        if text in syntax.literals:
            raise InputError(f"A formula has no use for {syntax.spelt(text)} there. Names go in `backticks`.")
        return syntax.identifier(syntax.names.get(text, text))
    if kind == "python":
        require_few_operators(text)
        try:
            tree = ast.parse(text.strip(), mode="eval")
            label = syntax.spelt(ast.unparse(tree))
            code = ast.unparse(Arithmetic(syntax, label).visit(tree))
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
