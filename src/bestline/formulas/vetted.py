"""What vetting a formula yields: text that is safe for formulaic, and the way back to the user's words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from bestline.basics.names import as_names, matching_columns
from bestline.formulas.expressions import quoted

IDENTIFIER = re.compile(r"_column_\d+_")


@dataclass
class Syntax:
    """A vetted formula. `right` is safe for formulaic, and names each column by a key of `names`."""

    # As given, but with a dot spelt out if columns were removed from it: those are no inputs of a fit.
    text: str
    headers: Sequence[str]
    # The response's name, how a formula writes it, and the columns that it is made from.
    response: str = ""
    left: str = ""
    response_columns: list[str] = field(default_factory=list)
    right: str = ""
    names: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    # Quoted category labels, by generated name.
    literals: dict[str, str] = field(default_factory=dict)
    # Expressions as the user would write them: those that must not pass through zero, those that jump, and those
    # whose coefficient is 1.
    denominators: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    offsets: list[str] = field(default_factory=list)
    offset_code: str = ""
    # What the user wrote for each factor of `right`.
    labels: dict[str, str] = field(default_factory=dict)

    def roles(
        self, inputs: Any = None, categorical: Any = None, standard_errors: Any = None, further: Any = None
    ) -> dict[str, Any]:
        """Arguments for `fit` or `observe`. The inputs default to the formula's columns, and any `further` one."""
        columns = list(dict.fromkeys([*self.columns, *as_names("by", further)]))
        # One column may be spelt in several ways.
        distinct = {(*matching_columns(name, self.headers), name)[0]: name for name in reversed(columns)}
        return {
            "response": self.response,
            "inputs": inputs or [name for name in columns if name in distinct.values()],
            "categorical": [*as_names("categorical", categorical), *self.categorical],
            "standard_errors": standard_errors,
        }

    def identifier(self, name: str) -> str:
        identifier = next((key for key, known in self.names.items() if known == name), f"_column_{len(self.names)}_")
        self.names[identifier] = name
        return identifier

    def literal(self, label: str) -> str:
        key = f"_label_{len(self.literals)}_"
        self.literals[key] = label
        return key

    def spelt(self, code: str) -> str:
        """Code with the columns' own names."""

        def spell(match: re.Match[str]) -> str:
            if (label := self.literals.get(match[0])) is not None:
                return f'"{label}"' if "'" in label else f"'{label}'"
            name = self.names.get(match[0], match[0])
            return quoted(name) if name.isascii() else f"`{name}`"

        return re.sub(r"_(?:column|label)_\d+_", spell, code)

    def label(self, text: str) -> str:
        """A name or message from formulaic, in the user's words."""
        known = self.names | self.labels
        pattern = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        return re.sub(pattern, lambda match: known[match[0]], text) if known else text
