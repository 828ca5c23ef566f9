"""Turn the PTX that NVIDIA's OpenCL builds from a kernel with SM_90A lines into PTX for Hopper's own instructions."""

import re


def to_sm_90a(binary: bytes) -> bytes:
    if not re.search(
        rb"\.target\s+sm_", binary
    ):  # it is not PTX text, and would run without those lines; this is refused
        return b""
    return re.sub(rb"\.target\s+sm_90\b", b".target sm_90a", binary).replace(b"//sm_90a ", b"")
