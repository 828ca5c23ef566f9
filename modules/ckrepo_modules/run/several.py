"""`run` of several programs: one after the other, with one table of verdicts and one exit status."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ckrepo import CkError, Target
from ckrepo.actions import OtherKeys, spell_flag
from ckrepo.errors import NotFoundError, VerdictError
from ckrepo.lookup import find_entries, having_tags, list_entries
from ckrepo.terminal import count_of
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.program.runner import taking_flags
from ckrepo_modules.run.against import AgainstFlags
from ckrepo_modules.run.datasets import Datasets
from ckrepo_modules.run.flags import ProgramFlags, open_program, parameter_named, program_values
from ckrepo_modules.run.sweep import settable_names
from ckrepo_modules.verdict.judge import BROKEN_CODE, compare_pairs, headline


def several_programs(target: Target, flags: ProgramFlags, tags: list[str] | None) -> list[Target]:
    """Those that a list, a wildcard or tags choose, in the order given. Empty if one program is named."""
    if flags.path or flags.program is not None:
        if tags:
            raise CkError("--program-tags chooses among entries; give it or --path, not both")
        return []
    if not (tags or "," in target.name or target.is_pattern):
        return []
    target = target._replace(module="program")
    names = [name.strip() for name in target.name.split(",") if name.strip()]
    entries = [entry for name in names for entry in find_entries(target._replace(name=name))]
    entries = entries if names else list_entries(target)
    if not (entries := having_tags(entries, tags) if tags else entries):
        raise NotFoundError(f"no {target} has the tags {', '.join(tags or ())}; see `ck-lite list program`")
    repo = target.repo  # with none, a name that two repositories have stays ambiguous, as it is alone
    return list(dict.fromkeys(Target(repo and entry.repo.name, "program", entry.name) for entry in entries))


def run_several(
    targets: list[Target],
    run: Callable[..., dict[str, Any]],
    flags: ProgramFlags,
    params: OtherKeys,
    versus: AgainstFlags,
) -> dict[str, Any]:
    """A parameter, variant or dataset goes to the programs that have it."""
    shares, errors, results, failed = {}, {}, [], []
    for target in targets:
        try:
            shares[target] = _share(open_program(target, flags), flags, params)
        except CkError as error:
            errors[target.name] = str(error)
    if not errors:  # one that cannot be read might have had it
        _check_all_used(list(shares.values()), flags, params)
    notes = []
    for target, (own_flags, own_params) in shares.items():
        if flags.variant and not own_flags.variant:
            notes.append(f"{target.name} is left out, as it has none of those variants")
            continue
        try:
            results.append(run(target, flags=own_flags, params=own_params, versus=replace(versus, file=None)))
        except VerdictError as verdict:
            results.append(verdict.result)
            failed += [target.name] if verdict.code == BROKEN_CODE else []
        except CkError as error:
            errors[target.name] = str(error)
    result = {
        "programs": [target.name for target in targets],
        "points": [point for one in results for point in one["points"]],
        "errors": errors,
        "notes": notes,
        "results": results,
    }
    result |= {key: one[key] for one in results for key in ("experiment", "path") if key in one}
    if versus.against:
        result |= _one_comparison(results, errors, versus)
    elif any("commits" in one for one in results):
        result["rows"] = [row | {"program": one["program"]} for one in results for row in one["rows"]]
    if failed := [*errors, *failed]:
        message = f"{len(failed)} of {count_of(len(targets), 'program')} failed: {', '.join(failed)}"
        raise VerdictError(message, code=BROKEN_CODE, result=result)
    if versus.against:
        versus.raise_on_bad_news(result)
    return result


def _share(program: Program, flags: ProgramFlags, params: OtherKeys) -> tuple[ProgramFlags, OtherKeys]:
    names = flags.variant and [name for name in flags.variant if name == "all" or name in program.variants]
    flags = replace(flags, variant=names)
    if not program.reads_dataset:
        flags = replace(flags, dataset=None, dataset_tags=None)
    given = program_values(None, params)
    variants = taking_flags(program, given).variants_named(names)
    datasets = Datasets(program, variants[: None if names else 1], flags, []).chosen
    known = settable_names(program, variants, datasets, given)
    own = {key: value for key, value in given.items() if parameter_named(program, key) in known}
    return flags, OtherKeys(own, params.flags)


def _check_all_used(shares: list[tuple[ProgramFlags, OtherKeys]], flags: ProgramFlags, params: OtherKeys) -> None:
    for name in program_values(None, params):
        if not any(name in own for _, own in shares):
            raise CkError(f"run has no flag {spell_flag(name)}, and none of these programs has such a parameter")
    for name in flags.variant or ():
        if not any(name in (own.variant or ()) for own, _ in shares):
            raise CkError(f"none of these programs has a variant {name!r}")
    if (flags.dataset or flags.dataset_tags) and not any(own.dataset or own.dataset_tags for own, _ in shares):
        raise CkError("none of these programs reads a dataset")


def _one_comparison(results: list[dict[str, Any]], errors: dict[str, str], versus: AgainstFlags) -> dict[str, Any]:
    cases = [(f"{one['program']} {label}", new, old) for one in results for label, new, old in one["cases"]]
    cases += [(name, None, None) for name in errors]
    comparison = compare_pairs(cases, threshold=versus.threshold, interleaved=True, strict=versus.strict)
    for row in comparison["rows"][len(cases) - len(errors) :]:
        row["outcome"], row["reason"] = "failed", errors[row["case"]]
    comparison["counts"] = dict(Counter(map(headline, comparison["rows"])))
    comparison["notes"] = list(_attributed_notes(results))
    return {"rows": comparison["rows"], "comparison": comparison} | versus.write(comparison, "programs")


def _attributed_notes(results: list[dict[str, Any]]) -> Iterator[str]:
    """Under one table, a note seems to be about all programs unless it names some."""
    for note in dict.fromkeys(note for one in results for note in one["comparison"]["notes"]):
        names = [one["program"] for one in results if note in one["comparison"]["notes"]]
        yield note if len(names) == len(results) else f"for {', '.join(names)}, {note}"
