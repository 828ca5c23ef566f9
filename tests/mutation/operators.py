"""Small edits that fit any source in C, OpenCL C, awk or Python. Whether one does harm is for the oracle to say."""

import re
from itertools import chain, zip_longest

_NAME = r"\b[A-Za-z_]\w*\b"
_TERM = r"\w+(?:\.\w+)*(?:\[[^][]*\]|\([^()]*\))*(?![\w.(\[])"
OPERATORS = {
    "bound": [
        (r" ([<>]) ", r" \1= "),
        (r" ([<>])= ", r" \1 "),
        (rf" (<=?|>=?) ({_TERM})", r" \1 \2 - 1"),
        (r"(?<== )0(?=;)|(?<=range\()0", "1"),
        (r"len\(\w+\)", r"\g<0> - 1"),
        (rf"\b(?:min|least)\(({_TERM}), [^(),]*\)", r"(\1)"),
    ],
    "index": [
        (r"(?<=[\w)])\]", " + 1]"),
        (r"(?<=[\w)])\]", " - 1]"),
        (r"(?<![\w.])\d+(?![\w.])", lambda match: str(int(match[0]) + 1)),
        (rf"({_NAME})( \* \w+ \+ |, |:| / | % )({_NAME})(?![(.\[])", r"\3\2\1"),
    ],
    "sign": [
        (r" \+(=?) ", r" -\1 "),
        (r" -(=?) ", r" +\1 "),
        (r" \* ", " + "),
        (r"(?: \+?= |return )(?=[a-z(])", r"\g<0>-"),
    ],
    "dropped term": [
        (rf" [-+*] {_TERM}", ""),
        (r" \+= ", " = "),
        (rf" (?:&&|\|\||and) {_TERM} [<>]=? {_TERM}", ""),
        (r"(?m)(?<=  )[\w.]+(?:\[.*\])? [-+]?= .*;$", ";"),
        (r"(?m)(?<=  )[\w.]+(?:\[.*\])? [-+]?= .*[^;,\n]$", "pass"),
    ],
    "barrier": [(r"barrier\(\w+\)", "")],
    "rewording": [(rf"({_TERM}) \* ({_TERM})", r"\2 * \1"), (r"(\w+)\+\+", r"++\1"), (r" = 0\b", " = 1 - 1")],
}
_NOT_CODE = r'(?s:""".*?""")|"[^"\n]*"|//.*|#.*|__attribute__.*'


def mutations(text, rng, within=""):
    """Each distinct (kind, mutated text), in a random order in which the kinds take turns.

    `within` is a pattern for the part of the text to change.
    """
    start, end = re.search(within, text, re.S).span() if within else (0, len(text))
    prose = {place for match in re.finditer(_NOT_CODE, text) for place in range(*match.span())}
    seen, kinds = {text}, []
    for kind, rules in OPERATORS.items():
        found = []
        for pattern, replacement in rules:
            for match in re.compile(pattern).finditer(text, start, end):
                new = replacement(match) if callable(replacement) else match.expand(replacement)
                mutated = text[: match.start()] + new + text[match.end() :]
                if match.start() not in prose and mutated not in seen:
                    seen.add(mutated)
                    found.append((kind, mutated))
        rng.shuffle(found)
        kinds.append(found)
    return filter(None, chain.from_iterable(zip_longest(*kinds)))
