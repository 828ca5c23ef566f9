"""All that a point was measured under, apart from its problem and configuration, and how two points differ in it."""

from typing import Any

from ckrepo_modules.common.dependencies import UNKNOWN, is_current
from ckrepo_modules.common.point import Point

VERSION = "ck-lite version"
_ENVIRONMENT, _READ = "environment", "outside files"
_UNSHOWN = {  # a record has only a hash of these
    _ENVIRONMENT: "the environment differs: a variable, a library, a script's permissions or the checking baseline",
    _READ: "a file that it read outside its sources has changed, or is not known here",
}


def conditions_of(point: Point) -> dict[str, Any]:
    provenance = point["provenance"]
    device, details = provenance.get("device", {}), provenance.get("details", {})
    return {
        "source": provenance.get("source_hash", "")[:12],
        "dataset": details.get("dataset_checksum", "")[:12],
        "build options": point.get("options", ""),
        "compiler": provenance.get("compiler"),
        "device": device.get("name"),
        "driver": f"{device.get('platform')} {device.get('driver')}",
        "machine": provenance.get("host", {}).get("machine"),
        VERSION: provenance.get("version"),
        _ENVIRONMENT: details.get("environment"),
        _READ: details.get("dependencies"),
    }


def differences(recorded: Point, repeated: Point) -> dict[str, str]:
    """Each condition that is no longer as recorded, with a sentence on it."""
    before, now = conditions_of(recorded), conditions_of(repeated)
    if recorded["provenance"].get("source_hash") == repeated["provenance"]["format_1_hash"]:
        now["source"] = before["source"]
    if before[_READ] in (None, UNKNOWN) or is_current(before[_READ]):
        now[_READ] = before[_READ]
    return {
        name: _UNSHOWN.get(name) or f"{name} differs: recorded {before[name]}, now {now[name]}"
        for name in before
        if before[name] not in (None, now[name])
    }
