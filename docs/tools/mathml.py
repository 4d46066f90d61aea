"""A Markdown extension that typesets LaTeX as MathML, which browsers show with no script and no network."""

import html
import re

from latex2mathml.converter import convert
from markdown import Extension
from markdown.postprocessors import Postprocessor

# As pymdownx.arithmatex leaves it.
_MATHS = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


class _Typeset(Postprocessor):
    def run(self, text):
        return _MATHS.sub(lambda m: convert(html.unescape(m[2]), display="block" if m[1] == "div" else "inline"), text)


class MathML(Extension):
    def extendMarkdown(self, md):
        md.postprocessors.register(_Typeset(md), "mathml", 0)
