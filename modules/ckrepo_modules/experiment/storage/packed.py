"""Many lines as one JSON string, for a point that is added alone and would otherwise be mostly keys and salt."""

import zlib
from binascii import a2b_base64, b2a_base64
from hashlib import shake_128

_MOST_EXPANSION = 16  # so that a small file from a stranger cannot fill the memory
_SEED_BYTES = 8


def pack(text: bytes) -> bytes:
    seed = shake_128(text).digest(_SEED_BYTES)
    deflated = zlib.compress(text).ljust(len(text) // _MOST_EXPANSION + 1)
    return b'"%s"' % b2a_base64(seed + _masked(deflated, seed), newline=False)


def unpack(line: bytes) -> bytes:
    """Raises ValueError if it is damaged."""
    content, stream = a2b_base64(line[1:-1]), zlib.decompressobj()
    seed, masked = content[:_SEED_BYTES], content[_SEED_BYTES:]
    try:
        text = stream.decompress(_masked(masked, seed), _MOST_EXPANSION * len(masked))
    except zlib.error as error:
        raise ValueError(str(error)) from error
    if not stream.eof:
        raise ValueError("it is cut short or too long")
    return text


def _masked(content: bytes, seed: bytes) -> bytes:
    """Similar texts can deflate to similar bytes, which git would take for a rename. Masked, they share nothing."""
    mask = shake_128(seed).digest(len(content))
    return (int.from_bytes(content) ^ int.from_bytes(mask)).to_bytes(len(content))
