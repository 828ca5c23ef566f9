"""A tuning run measures its leaders again at its end. Those points outrank its quick, and so sometimes lucky, ones."""

from collections.abc import Sequence

from ckrepo_modules.common.point import Provenance


def is_final(provenance: Provenance) -> bool:
    return bool(provenance.get("details", {}).get("final"))


def outranked(provenances: Sequence[Provenance]) -> list[bool]:
    """For points of one problem on one device: whether a final among them has the last word on each.

    A final also lists, under `settles`, the earlier runs that its search resumed.
    """
    finals = list({id(provenance): provenance for provenance in provenances if is_final(provenance)}.values())
    concluded = {provenance.get("run_id") for provenance in finals}
    lists = [provenance["details"].get("settles") for provenance in finals]
    resumed = {str(run) for runs in lists if isinstance(runs, list) for run in runs}
    return [
        provenance.get("run_id") in resumed or (provenance.get("run_id") in concluded and not is_final(provenance))
        for provenance in provenances
    ]
