"""Reads a provenance of format 1 as format 2 would have it. The files stay as they are."""

from ckrepo_modules.common.point import Provenance


def is_measured(provenance: Provenance) -> bool:
    """Whether a release that wrote format 1 measured the point."""
    return "source_hash" in provenance and "format_1_hash" not in provenance


def upgrade(provenance: Provenance) -> Provenance:
    """Changes it in place."""
    if is_measured(provenance) and provenance.get("action") == "autotune":
        provenance["quick"] = not provenance.get("details", {}).get("final")
    if provenance.get("ran_on") == "host" and provenance.get("device", {}).get("type") == "gpu":
        from ckrepo_modules.device.description import host_device  # few commands need it, and it slows the start

        provenance["beside"] = provenance["device"]
        provenance["device"] = host_device(provenance.get("host", {})).record()
    return provenance
