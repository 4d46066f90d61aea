"""Warnings about an answer. `codes.CODES` lists them."""

from typing import Self

from bestline.basics.advice import spelt
from bestline.basics.printing import printable


class Alert(str):
    """A sentence for people, with a stable `code` for programs."""

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        alert = super().__new__(cls, printable(text))
        alert.code = code
        return alert

    @property
    def line(self) -> str:
        """As it is printed."""
        return f"Warning: {spelt(self)} [{self.code}]"

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, str(self)
