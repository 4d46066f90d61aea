"""The Python interface as Markdown, from its signatures and docstrings."""

import inspect
import textwrap

import griffe

import bestline
from bestline.basics.codes import CODES

_CLASSES = (bestline.Fit, bestline.Projection)
_MODELS = (bestline.Adaptive, bestline.GaussianProcess, bestline.Polynomial, bestline.WeightPrior, bestline.Terms)
_PLAIN = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}


def public():
    """Each public name and its object, with a class's members after it."""
    everything = [getattr(bestline, name) for name in bestline.__all__]
    functions = sorted(filter(inspect.isfunction, everything), key=lambda each: each is not bestline.fit)
    found = {each.__name__: each for each in functions}
    for kind in (*_CLASSES, *_MODELS, bestline.InputError):
        members = [name for name in dir(kind) if kind in _CLASSES and not name.startswith("_")]
        found |= {kind.__name__: kind} | {f"{kind.__name__}.{name}": getattr(kind, name) for name in members}
    return found


def sections(thing):
    return {part.kind.value: part.value for part in griffe.Docstring(inspect.getdoc(thing)).parse("google", **_PLAIN)}


def signature(thing):
    """Without annotations. None for what a user does not call."""
    if not inspect.isfunction(thing) and thing not in _MODELS:
        return None
    found = inspect.signature(thing.__init__ if thing in _MODELS else thing).parameters.values()
    return inspect.Signature([each.replace(annotation=each.empty) for each in found if each.name != "self"])


def _line(text):
    return " ".join(text.split())


def _entry(name, thing):
    parts, called = sections(thing), signature(thing)
    found = [f"### `{name}`"]
    if called is not None:
        words = textwrap.fill(f"{name}{called}", 100, subsequent_indent="    ")
        found.append(f"```py\n{words}\n```")
    found.append(parts["text"])
    for kind, header in (("parameters", "Argument"), ("attributes", "Attribute")):
        if rows := [f"| `{each.name}` | {_line(each.description)} |" for each in parts.get(kind, ())]:
            found.append("\n".join([f"| {header} | Meaning |", "|---|---|", *rows]))
    found += [f"**Returns:** {_line(each.description)}" for each in parts.get("returns", ())]
    found += [f"**Raises `{each.annotation}`:** {_line(each.description)}" for each in parts.get("raises", ())]
    if example := parts.get("admonition"):
        found.append(f"```pycon\n{example.description}\n```")
    return "\n\n".join(found)


def reference():
    return "\n\n".join(_entry(name, thing) for name, thing in public().items())


def warnings():
    rows = [f"| `{code}` | {meaning} | {remedy} |" for code, (meaning, remedy) in CODES.items()]
    return "\n".join(["| Code | It means | What to do |", "|---|---|---|", *rows])
