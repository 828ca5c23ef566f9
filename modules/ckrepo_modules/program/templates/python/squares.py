"""A function gets the arrays, parameters and tunables that it names. It returns its outputs, or writes into them."""

import numpy as np

import ckrepo


def plain(x):
    return {"sums": (x * x).sum(axis=1)}


def blocked(x, sums, block):
    for start in range(0, len(x), block):
        rows = x[start : start + block]
        with ckrepo.timer("einsum", fine=True):  # shown by --stats --fine-grained
            np.einsum("ij,ij->i", rows, rows, out=sums[start : start + block])
