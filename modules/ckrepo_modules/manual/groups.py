"""The groups in which `help` lists the actions."""

from ckrepo import Action

_OTHERS = "From plugins"
_PLAIN = "list search find load add update cp mv ren rm"
# An action goes by its name. A module's own form of a plain action, such as `add program`, goes by `:MODULE`.
_GROUPS = {
    "Measure and tune": "run autotune choose compile time replay",
    "Look at results": "table best report plot importance stats",
    "Compare, and follow a history": "compare crossover changes bisect revisions checkout",
    "Programs and devices": ":program :device",
    "Import, export and share": "import export zip unzip pull :repo",
    "Manage entries and experiments": f"{_PLAIN} check delete_points compact :experiment",
    "CK's interface": "get list_points load_point convert",
    "About ck-lite": "help version completion :module",
}


def in_groups(actions: list[Action]) -> dict[str, list[Action]]:
    """The groups that have any, each in the order in which it names them."""
    places = {word: (title, at) for title, words in _GROUPS.items() for at, word in enumerate(words.split())}

    def place(action: Action) -> tuple[str, int]:
        is_overridden = action.module and action.name in _PLAIN.split()
        return places.get(f":{action.module}" if is_overridden else action.name, (_OTHERS, 0))

    groups: dict[str, list[Action]] = {title: [] for title in (*_GROUPS, _OTHERS)}
    for action in sorted(actions, key=lambda action: place(action)[1]):
        groups[place(action)[0]].append(action)
    return {title: members for title, members in groups.items() if members}
