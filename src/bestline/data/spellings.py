"""Labels that differ only in case, accents, spacing or a stray mark: one category misspelt, or two?"""

import re
from collections import defaultdict
from collections.abc import Mapping

from bestline.basics.names import plain

_STRAY = re.compile(r"[\x00-\x1f]|(?<=[^\W\d]{3})[.*]+$")
# Alleles come in pairs that differ only in case, as in AA, Aa and AaBb.
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+", re.IGNORECASE)
# In a shorter word, such as mM or Co, the case can carry meaning.
_SHORTEST_WORD = 3


def _skeleton(label: str) -> str:
    return plain(re.sub(r"(?<=[^\W\d]{2})-(?=[^\W\d]{2})", " ", _STRAY.sub("", label)))


def _words(label: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", _STRAY.sub("", label))


def _are_one_word(spellings: set[str]) -> bool:
    if len(spellings) == 1:
        return True
    word = min(spellings)
    is_long = len(word) >= _SHORTEST_WORD or word.casefold() == "no" or not word.isascii()
    # Capitals within a word, as in a generated code, are no slip unless all spellings have them.
    is_usual = all(each.isupper() or each[1:] == each[1:].lower() for each in spellings)
    return is_long and (is_usual or len({each[1:] for each in spellings}) == 1)


def look_alikes(counts: Mapping[str, int]) -> tuple[dict[str, str], list[list[str]]]:
    """From each label's rows: the usual spelling of each slip, and the sets of labels that may be one or several."""
    families = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        families[_skeleton(label)].append(label)
    respelt = dict[str, str]()
    doubtful = list[list[str]]()
    for usual, *others in (family for family in families.values() if len(family) > 1):
        by_place = [set(words) for words in zip(*map(_words, [usual, *others]))]
        differing = [words for words in by_place if len(words) > 1]
        if any(_GENOTYPE.fullmatch(min(words)) for words in differing) or _GENOTYPE.fullmatch(usual):
            continue
        if all(map(_are_one_word, differing)):
            respelt |= dict.fromkeys(others, usual)
        elif len(families) > 1:  # Alone in their column, they must be what it tells apart.
            doubtful.append(sorted([usual, *others]))
    return respelt, doubtful


def usual_spelling(label: str, levels: tuple[str, ...]) -> str:
    """The one of `levels` that a new label is a slip for, or else the label."""
    alike = [level for level in levels if _skeleton(level) == _skeleton(label)]
    if label in levels or len(alike) != 1:
        return label
    return look_alikes({alike[0]: 2, label: 1})[0].get(label, label)


def respelling_note(name: str, respelt: Mapping[str, str]) -> str:
    pairs = [f"{slip!r} as {usual!r}" for slip, usual in list(respelt.items())[:10]]
    return f"In {name}, spellings were merged: {', '.join(pairs)}{', …' if len(respelt) > len(pairs) else ''}."
