"""A function gets the arrays that it names as tensors: on the GPU if there is one, else on the CPU."""

import torch


def builtin(x):
    return torch.softmax(x, dim=1)


def in_chunks(x, y, chunk):
    """It may also write into its outputs. A chunk that fits the cache is read from memory only once."""
    for rows, out in zip(x.split(chunk), y.split(chunk), strict=True):
        torch.sub(rows, rows.amax(dim=1, keepdim=True), out=out).exp_()
        out /= out.sum(dim=1, keepdim=True)
