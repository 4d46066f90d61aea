"""Warnings about an answer. `codes.CODES` lists them."""

from typing import Self

from bestline.basics.printing import printable


class Alert(str):
    """A sentence for people, with a stable `code` for programs."""

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        alert = super().__new__(cls, printable(text))
        alert.code = code
        return alert

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, str(self)
