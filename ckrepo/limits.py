"""Limits on the documents that the core reads. They lie far above what people write."""

MAX_NESTING = 100
MAX_YAML_BYTES = 4 << 20
MAX_YAML_VALUES = 200_000  # with aliases expanded
