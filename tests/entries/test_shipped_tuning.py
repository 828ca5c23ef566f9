import pytest

from bundled import ROOT, bundled
from ckrepo import Target
from ckrepo.lookup import find_entry
from ckrepo_modules.experiment.points import read_points


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "entries" / "experiment").glob("[!.]*")))
def test_shipped_points_were_measured_on_the_sources_as_they_are(name):
    """They count only for the exact source. After editing a kernel or its entry, record them again on that device."""
    points = read_points(find_entry(Target("", "experiment", name)))
    program = bundled(points[0]["program"])
    assert any(point["status"] == "ok" and point["verified"] for point in points)
    for point in points:
        assert point["provenance"]["source_hash"] in program.variants[point["variant"]].hashes
