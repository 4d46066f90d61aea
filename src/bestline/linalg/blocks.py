"""Split a Gaussian posterior's weights into blocks that hardly feel each other's prior, for `linalg.conditional`.

A block is drawn given the earlier ones, with the later ones integrated out at their typical prior sds. That is exact at
those sds, and follows a block's own sds exactly. It misses only what the later blocks' sds do to the earlier blocks.
"""

from itertools import combinations

import numpy as np

from bestline.linalg.conditional import JITTER

# Smaller blocks would cost more to set up than to factorise.
_USUAL_SIZE = 48
# Two terms stay together if e times their sds, against 1/e, adds this to their mutual information.
_TIED = 5.0


def _jittered(information: np.ndarray) -> np.ndarray:
    return information + JITTER * len(information) * np.diag(np.diag(information))


def _mutual_information(information: np.ndarray, sd: np.ndarray, terms: list[np.ndarray]) -> np.ndarray:
    """Between each two terms' weights, given all others."""
    precision = _jittered(information) * np.outer(sd, sd) + np.eye(len(sd))
    mutual = np.zeros((len(terms),) * 2)
    alone = [np.linalg.slogdet(precision[np.ix_(term, term)])[1] for term in terms]
    for i, j in combinations(range(len(terms)), 2):
        both = np.concatenate([terms[i], terms[j]])
        mutual[i, j] = mutual[j, i] = (alone[i] + alone[j] - np.linalg.slogdet(precision[both][:, both])[1]) / 2
    return mutual


def partition(information: np.ndarray, sd: np.ndarray, term: np.ndarray) -> list[np.ndarray]:
    """Each block's positions; or one block, unless more would halve the work. A `term`'s weights stay together."""
    from scipy.sparse.csgraph import connected_components

    terms = [np.flatnonzero(term == each) for each in np.unique(term)]
    wide, narrow = (_mutual_information(information, sd * np.exp(side), terms) for side in (1, -1))
    ties = (wide - narrow).round(3)  # So that a change of units cannot change the blocks.
    count, block = connected_components(ties > _TIED)
    members = 1.0 * (block == np.arange(count)[:, None])
    # Then the most closely tied are packed together, while there is room.
    sizes = members @ [len(each) for each in terms]
    while (has_room := np.triu(sizes + sizes[:, None] <= _USUAL_SIZE, 1)).any():
        i, j = np.unravel_index(np.where(has_room, members @ ties @ members.T, -np.inf).argmax(), has_room.shape)
        members[i] = members[i] + members[j]
        sizes[i] = sizes[i] + sizes[j]
        members = np.delete(members, j, axis=0)
        sizes = np.delete(sizes, j)
    if np.sum(sizes**3) > len(sd) ** 3 / 2:
        return [np.arange(len(sd))]
    return [np.flatnonzero(np.isin(term, np.unique(term)[own > 0])) for own in members]


def integrated(
    information: np.ndarray, linear: np.ndarray, sd: np.ndarray, blocks: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """In the blocks' order, each block's rows of `information` and `linear` with the later blocks integrated out."""
    from scipy.linalg import solve_triangular

    order = np.concatenate(blocks)
    information = _jittered(information)[np.ix_(order, order)]
    linear = linear[order]
    end = len(order)
    for block in blocks[:0:-1]:
        own = slice(end - len(block), end)
        end = end - len(block)
        root = np.linalg.cholesky(information[own, own] + np.diag(sd[block] ** -2.0))
        half = solve_triangular(root, np.column_stack([information[own, :end], linear[own]]), lower=True)
        information[:end, :end] -= half[:, :-1].T @ half[:, :-1]
        information[:end, own] = 0
        linear[:end] -= half[:, -1] @ half[:, :-1]
    return information, linear
