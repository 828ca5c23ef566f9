"""Reads the shapes of a workload from a CSV file."""

import re
from pathlib import Path
from typing import Any

from ckrepo import CkError
from ckrepo.errors import nearest, suggest
from ckrepo.terminal import say
from ckrepo_modules.importers.csv_numbers import Mark, choose_mark, is_numeral, measurements
from ckrepo_modules.importers.csv_sheet import Sheet, find_header, read_sheet
from ckrepo_modules.importers.document import open_document
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.program.description.schema import Plan
from ckrepo_modules.program.description.values import parameter_values
from ckrepo_modules.run.sweep import WEIGHT, with_defaults

MAX_SHAPES = 1000
_MAX_BYTES = 4 * 2**20
# These flags are `import`'s.
_IN_PLACE_OF = {"decimal": "save the numbers without a separator for thousands", "encoding": "save it as UTF-8"}


def read_cases(path: Path, program: Program) -> Plan:
    """An empty cell takes the parameter's default. A row with no parameter, or with a weight of 0, is left out."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise CkError(f"it is larger than {_MAX_BYTES >> 20} MB; list each shape once, with a weight")
        return Plan(cases=_cases(open_document(path).text, program))
    except CkError as error:
        cause = re.sub(r"; [^;]*--(decimal|encoding)=.*", lambda found: f"; {_IN_PLACE_OF[found[1]]}", str(error))
        raise CkError(f"cannot read the cases in {path}: {cause}") from error


def _cases(text: str, program: Program) -> list[dict[str, Any]]:
    known = [*program.params, WEIGHT]
    names = {name.casefold(): name for name in known} | {name: name for name in known}

    def name_of(heading: str) -> str | None:
        return names.get(heading) or names.get(heading.casefold())

    if not (header := find_header(text, lambda heading: name_of(heading) in program.params)):
        raise CkError(f"no line names a parameter of the program, which has {', '.join(program.params) or 'none'}")
    sheet, examples = read_sheet(text, header), {WEIGHT: 1.0} | with_defaults(program.params, {})
    numeric = [one for one in sheet.columns if type(examples.get(name_of(one) or "")) in (int, float)]
    mark = choose_mark((_bare(cell) for one in numeric for cell in sheet.columns[one]), (), header.delimiter)
    cases: list[dict[str, Any]] = [{} for _ in sheet.lines]
    for heading, cells in sheet.columns.items():
        if not (name := name_of(heading)):
            # It may be a size or the weight, misspelt.
            if nearest(heading, known) or (any(cells) and all(_is_whole(cell, mark) for cell in cells if cell)):
                raise CkError(f"the program has no parameter {heading!r}{suggest(heading, known)}")
            say(f"note: the column {heading[:40]!r} is no parameter, and is ignored")
            continue
        values = _numbers(sheet, heading, mark) if heading in numeric else cells
        for case, line, cell, value in zip(cases, sheet.lines, cells, values, strict=True):
            if name in case:
                raise CkError(f"two columns give {name}; remove one")
            if cell:
                case[name] = _checked(name, cell if value is None else value, program, examples[name], line)
    for case, line in zip(cases, sheet.lines, strict=True):
        if case and case.keys().isdisjoint(program.params):  # as in a row of totals
            say(f"note: line {line} has a weight but no parameter, and is ignored")
            case.clear()
    if not (cases := [case for case in cases if case and (WEIGHT in program.params or case.get(WEIGHT) != 0)]):
        raise CkError("it has no shapes")
    return cases


def _numbers(sheet: Sheet, heading: str, mark: Mark) -> list[Any]:
    """Whole numbers stay exact, however large, and 25% is 0.25."""
    cells = sheet.columns[heading]
    bare = measurements(sheet._replace(columns={heading: list(map(_bare, cells))}), heading, mark)
    values = [value / 100 if value and cell.endswith("%") else value for cell, value in zip(cells, bare, strict=True)]
    return [
        int(cell) if cell.isdecimal() and len(cell) < 100 else value for cell, value in zip(cells, values, strict=True)
    ]


def _bare(cell: str) -> str:
    return cell.removesuffix("%").rstrip()


def _is_whole(cell: str, mark: Mark) -> bool:
    """pandas writes 3.0 in a column that has a gap, and a spreadsheet may write 1,200."""
    return is_numeral(cell, mark) and not cell.partition("." if mark == "point" else ",")[2].strip("0")


def _checked(name: str, value: Any, program: Program, example: Any, line: int) -> Any:
    try:
        if name in program.params:
            return parameter_values(name, [value] if isinstance(example, str) else value, program.params[name], example)
        if isinstance(value, str) or not 0 <= value < 1e100:
            raise CkError(f"a weight must be a number, 0 or more, not {value}")
    except CkError as error:
        raise CkError(f"line {line}: {str(error).replace(' for --', ' for ')}") from error
    return value
