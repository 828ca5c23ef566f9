"""The order of records. A writer puts its own after all that it has seen, so a wrong clock cannot reorder them."""

from datetime import UTC, datetime, timedelta

from ckrepo_modules.common.point import Point


def timestamp_now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def offset_past(latest: str) -> float:
    """The seconds to add to this machine's clock so that it is later than `latest`; usually 0."""
    now = timestamp_now()
    return 0 if latest < now else (datetime.fromisoformat(latest) - datetime.fromisoformat(now)).total_seconds() + 1


def shifted(timestamp: str, offset: float) -> str:
    return (datetime.fromisoformat(timestamp) + timedelta(seconds=offset)).isoformat(timespec="microseconds")


def order_of(point: Point) -> str:
    offset = point["provenance"].get("clock_offset")
    return shifted(point["timestamp"], offset) if offset else point["timestamp"]
