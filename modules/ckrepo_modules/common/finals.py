"""A tuning run measures its leaders again at its end. Those points outrank its quick, and so sometimes lucky, ones."""

from collections.abc import Sequence

from ckrepo_modules.common.point import Provenance, more_is_better

SPEED = "time_ms"


def is_final(provenance: Provenance) -> bool:
    return bool(provenance.get("details", {}).get("final"))


def aim_of(objective: str, maximize: bool | None = None) -> str:
    """What a final was held for. Time and the rates that follow from it are one aim."""
    name = objective.strip("`")
    usual = more_is_better(name, maximize) == more_is_better(name)
    return SPEED if usual and name in ("time_ms", "gflops", "gbps") else name if usual else f"-({name})"


def outranked(provenances: Sequence[Provenance], aim: str) -> list[bool]:
    """For points of one problem on one device: whether a final with this aim has the last word on each.

    A final also lists, under `settles`, the earlier runs that its search resumed.
    """
    finals = list({id(provenance): provenance for provenance in provenances if is_final(provenance)}.values())
    finals = [provenance for provenance in finals if provenance["details"].get("aim", SPEED) == aim]
    # Where only yardsticks are left, such as the default of a losing variant, they must not outrank faster points.
    finals = [provenance for provenance in finals if not provenance["details"].get("yardstick")]
    concluded = {provenance.get("run_id") for provenance in finals}
    lists = [provenance["details"].get("settles") for provenance in finals]
    resumed = {str(run) for runs in lists if isinstance(runs, list) for run in runs}
    return [
        provenance.get("run_id") in resumed or (provenance.get("run_id") in concluded and not is_final(provenance))
        for provenance in provenances
    ]
