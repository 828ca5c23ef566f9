"""Writes a rule as one function in C99 that is also C++. It does what `experiment/rules.py` does, in the same order."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ckrepo_modules.autotune.export.c_expressions import NEED_LIBM, Code, Translator, quoted
from ckrepo_modules.autotune.export.rule import Exported, expressions_of
from ckrepo_modules.common.expressions import parse_expression
from ckrepo_modules.experiment.rules import ALMOST_ONE, ALWAYS, DEFAULT, LEAST_PLACE
from ckrepo_modules.experiment.storage.records import Neighbours, Rule

_TEXT = "const char *"
_KEYWORDS = (
    "asm auto bool case catch char const default delete do double enum explicit export extern false float friend goto "
    "inline int long mutable namespace new operator private protected public register restrict short signed sizeof "
    "static struct switch template this throw true typedef typename union unsigned using virtual void volatile xor "
    "break class continue else for if return try while NULL linux unix sqrt log2 log10"
)
_LOCALS = "ok options valid order count scores here places losses ratio apart usual none i j"


def c_function(exported: Exported) -> list[str]:
    rule, options = exported.rule, exported.rule["options"]
    (stem,) = identifiers([exported.program or "tuned"]).values()
    named = {name for text in expressions_of(rule) for name in parse_expression(text).names}
    only = {name: keys["only"] for name, keys in rule["params"].items() if "only" in keys}
    kinds = {
        name: _type_of([keys["default"]])
        for name, keys in rule["params"].items()
        if type(keys["default"]) is int or (name in named and name not in only)
    }
    arguments = identifiers(kinds, _LOCALS)
    names = {name: Code(_literal(one, _type_of([one])), isinstance(one, str)) for name, one in only.items()}
    for name, own in arguments.items():
        names[name] = Code(own, is_text=True) if kinds[name] == _TEXT else Code(f"(double){own}")
    translator = Translator(f"{stem}_ck_", names)
    fields = identifiers({name: None for option in options for name in option["tunables"]}, "variant")
    types = {name: _type_of([one["tunables"][name] for one in options if name in one["tunables"]]) for name in fields}

    def row(variant: str, tunables: dict[str, Any]) -> str:
        return f"{{{', '.join([variant, *(_literal(tunables.get(name), types[name]) for name in fields)])}}}"

    body = [
        f"static const {stem}_config options[] = {{",
        *(f"    {row(quoted(option['variant']), option['tunables'])}," for option in options),
        f"}}, none = {row('0', {})};",
        *_body(rule, translator),
    ]
    unused = "".join(f" (void){own};" for name, own in arguments.items() if name not in named)
    signature = ", ".join(_declaration(kinds[name], own) for name, own in arguments.items()) or "void"
    return [
        *(["#include <math.h>", ""] if NEED_LIBM & translator.used.keys() else []),
        "typedef struct {",
        "    const char *variant; /* null where nothing that was tuned is valid */",
        *(f"    {_declaration(types[name], own)};" for name, own in fields.items()),
        f"}} {stem}_config;",
        "",
        *translator.definitions(),
        *[""] * bool(translator.used),
        *(f"/* {line} */" for line in exported.about),
        f"static inline {stem}_config {stem}_choose({signature}) {{",
        *(f"    {line}" for line in (*body, f"(void)ok;{unused}", "return none;")),
        "}",
    ]


def _body(rule: Rule, translator: Translator) -> Iterator[str]:
    count, kept = len(rule["options"]), rule["kept"]
    longest = max([kept, *(len(branch["order"]) for branch in rule["branches"])])
    yield f"int ok = 1, count = 0, order[{longest}] = {{0}}, valid[{count}];"
    if rule["when"] != ALWAYS:
        yield f"if (!{translator.condition(rule['when'])}) return none;"
    for number, option in enumerate(rule["options"]):
        test = "1" if option["guard"] == ALWAYS else f"{translator.condition(option['guard'])} != 0"
        yield f"valid[{number}] = {test};"
    if defaults := rule.get("defaults"):
        yield "int usual = -1; /* the program's default */"
        for number, one in enumerate(defaults):
            yield f"{'else ' * bool(number)}if ({translator.condition(one['when'])}) usual = {one['option']};"
    for number, branch in enumerate(rule["branches"]):
        test = "" if branch["when"] == ALWAYS else f"if ({translator.condition(branch['when'])}) "
        order = "".join(f"order[count++] = {'usual' if at == DEFAULT else at}; " for at in branch["order"])
        yield f"{'else ' * bool(number)}{test}{{ {order}}}"
        if not test:
            break
    else:
        if rule["neighbours"]:
            yield "else {" if rule["branches"] else "{"
            yield from (f"    {line}" for line in _vote(rule["neighbours"], kept, bool(defaults), translator))
            yield "}"
    yield "for (int i = 0; i < count; i++) if (order[i] >= 0 && valid[order[i]]) return options[order[i]];"
    if count > kept:
        yield f"for (int i = {kept}; i < {count}; i++) if (valid[i]) return options[i];"


def _vote(near: Neighbours, kept: int, has_default: bool, translator: Translator) -> Iterator[str]:
    """Only the best that is valid is wanted, so nothing is sorted."""
    here = [translator.call("max", translator.number(axis), repr(LEAST_PLACE)) for axis in near["axes"]] or ["1"]
    yield from _table("places", [place or [1.0] for place in near["places"]])
    yield from _table("losses", near["losses"]) if near["losses"] else ()
    yield "ok = 1;"
    yield f"double here[] = {{{', '.join(here)}}}, scores[{kept + has_default}] = {{0}};"
    yield f"for (int i = 0; i < {len(near['places'])}; i++) {{"
    yield "    double ratio = 1;"
    yield f"    for (int j = 0; j < {len(here)}; j++)"
    yield "        ratio = here[j] > places[i][j] ? ratio * here[j] / places[i][j] : ratio * places[i][j] / here[j];"
    if near["losses"]:
        yield f"    double apart = {' * '.join([f'(ratio - {ALMOST_ONE})'] * near['power'])};"
        yield f"    for (int j = 0; j < {kept + has_default}; j++) scores[j] += losses[i][j] / apart;"
    else:
        yield "    scores[i] = ratio;"
    yield "}"
    yield from (f"scores[{at}] *= {translator.number(one)};" for at, one in enumerate(near.get("waves", ())))
    yield f"for (int i = 0; ok && i < {kept}; i++)"
    yield "    if (valid[i] && (!count || scores[i] < scores[order[0]])) { order[0] = i; count = 1; }"
    if has_default:
        yield f"if (ok && usual >= 0 && valid[usual] && (!count || scores[{kept}] <= scores[order[0]]))"
        yield "    return options[usual];"


def _table(name: str, rows: list[list[float]]) -> Iterator[str]:
    yield f"static const double {name}[][{len(rows[0])}] = {{"
    yield from (f"    {{{', '.join(repr(float(value)) for value in row)}}}," for row in rows)
    yield "};"


def identifiers(names: Iterable[str], reserved: str = "") -> dict[str, str]:
    """Each name as C can have it, and all of them distinct."""
    taken, found = {*_KEYWORDS.split(), *reserved.split()}, dict[str, str]()
    for name in names:
        own = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
        while own in taken:
            own += "_"
        taken.add(found.setdefault(name, own))
    return found


def _type_of(values: list[Any]) -> str:
    if any(isinstance(value, str) for value in values):
        return _TEXT
    return "long long" if all(isinstance(value, int) and abs(value) < 2**63 for value in values) else "double"


def _declaration(kind: str, name: str) -> str:
    return f"{kind}{name}" if kind == _TEXT else f"{kind} {name}"


def _literal(value: Any, kind: str) -> str:
    """A tunable that the variant lacks is 0."""
    if value is None:
        return "0"
    return quoted(str(value)) if kind == _TEXT else repr(float(value) if kind == "double" else int(value))
