"""The analysis for by_column.cl, which describes the arrays: a copy of the matrix in another order. It is not timed."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np

SLOT_BITS = 14
NO_ENTRY = -1
WIDEST_STEP = 1 << (32 - SLOT_BITS)  # in columns


class Block(NamedTuple):
    end_row: int
    is_cut: bool  # whether it holds a piece of that row
    bases: np.ndarray
    places: np.ndarray
    values: np.ndarray
    slots: np.ndarray


class Matrix:
    """A position counts the rows and the entries before it, so that equal spans are about equal work."""

    def __init__(self, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, step: int, long_row: int) -> None:
        self.indptr, self.indices, self.values, self.step, self.long_row = indptr, indices, values, step, long_row
        self.row_positions = indptr + np.arange(len(indptr))
        self.size = int(self.row_positions[-1])

    def locate(self, position: int) -> tuple[int, int]:
        """A row and an entry. Only a long row is cut."""
        row = int(np.searchsorted(self.row_positions, position, "right")) - 1
        is_long = position < self.size and self.indptr[row + 1] - self.indptr[row] > self.long_row
        return row, position - row if is_long else int(self.indptr[row])

    def block(self, start: int, stop: int) -> Block:
        (row, first), (end_row, end) = self.locate(start), self.locate(stop)
        starts = np.r_[0, self.indptr[row + 1 : end_row + 1] - first, end - first]
        lengths, entries = np.diff(starts), np.arange(end - first)
        keys = np.sort(self.indices[first:end].astype(np.int64) << 32 | entries)
        columns, order = keys >> 32, keys & 0xFFFFFFFF
        edges = self._step_edges(columns)
        bases, steps = columns[edges[:-1]], np.repeat(np.arange(len(edges) - 1), np.diff(edges))

        # A row's columns rise, so its entries in one step are neighbours. Each takes the next of its slots.
        step_of = np.empty_like(steps)
        step_of[order] = steps
        is_first = np.diff(step_of, prepend=-1) != 0
        is_first[firsts := starts[:-1][lengths > 0]] = True
        turns = entries - np.maximum.accumulate(entries * is_first)
        needed = np.zeros(len(lengths), int)
        needed[lengths > 0] = np.maximum.reduceat(turns, firsts) + 1
        slots = np.r_[0, needed.cumsum()]

        places = np.full(len(bases) * self.step, NO_ENTRY, np.int32)
        values = np.zeros(len(places), self.values.dtype)
        padded = entries + steps * self.step - edges[steps]
        places[padded] = (columns - bases[steps]) << SLOT_BITS | (np.repeat(slots[:-1], lengths) + turns)[order]
        values[padded] = self.values[first:end][order]
        return Block(end_row, end > self.indptr[end_row], bases, places, values, slots)

    def _step_edges(self, columns: np.ndarray) -> np.ndarray:
        edges = [0]
        while (first := edges[-1]) < len(columns):
            edges.append(first + columns[first : first + self.step].searchsorted(columns[first] + WIDEST_STEP))
        return np.array(edges)

    def fitting_blocks(self, start: int, stop: int, most_slots: int) -> Iterator[Block]:
        if (block := self.block(start, stop)).slots[-1] <= most_slots:
            yield block
        else:
            yield from self.fitting_blocks(start, (start + stop) // 2, most_slots)
            yield from self.fitting_blocks((start + stop) // 2, stop, most_slots)

    def block_count(self, units: int, fewest_each: int, most_slots: int) -> int:
        """As many for each compute unit: the fewest with which some blocks, tried out, fit with room to spare."""
        each = fewest_each
        while True:
            span = self.size // (units * each)
            tried = [
                self.block(start, start + span).slots[-1] for start in np.linspace(0, self.size - span, 5, dtype=int)
            ]
            if (excess := np.median(tried) / (0.95 * most_slots)) <= 1:
                return min(units * each, self.size)
            each = max(each + 1, int(each * excess))


def arrange(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    WG: int,
    SLOTS: int,
    GROUPS: int,
    units: int,
    long_row: int,
) -> dict[str, np.ndarray]:
    matrix = Matrix(indptr, indices, values, WG, long_row)
    count = matrix.block_count(units, GROUPS, SLOTS)
    spans = pairwise(matrix.size * index // count for index in range(count + 1))
    with ThreadPoolExecutor(4) as threads:
        fitted = threads.map(lambda span: list(matrix.fitting_blocks(*span, SLOTS)), spans)
        blocks = [block for some in fitted for block in some]
    end_rows = np.array([block.end_row for block in blocks])
    cut_rows = np.unique([block.end_row for block in blocks if block.is_cut])
    cuts = np.column_stack([cut_rows, end_rows.searchsorted(cut_rows), end_rows.searchsorted(cut_rows, "right")])
    return {
        "blocks": np.column_stack([np.r_[0, end_rows], np.cumsum([0, *(len(block.bases) for block in blocks)])]),
        "bases": np.concatenate([block.bases for block in blocks]),
        "places": np.concatenate([block.places for block in blocks]),
        "sorted_values": np.concatenate([block.values for block in blocks]),
        "slots": np.concatenate([block.slots for block in blocks]),
        "cuts": cuts.astype(int) if len(cuts) else np.zeros((1, 3), int),  # a launch cannot be empty
    }
