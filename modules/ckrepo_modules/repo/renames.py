"""After a merge, gives an experiment that one side renamed the points that the other side added under its old name."""

from ckrepo.entries import Entry, kind_of
from ckrepo.files import remove_directory
from ckrepo.locks import locked
from ckrepo.repos import Repo
from ckrepo_modules.repo.git import run_git


def follow_renames(repo: Repo, sides: tuple[str, str], author: tuple[str, ...]) -> None:
    """git's own guess would do it too, but it takes any two experiments for one, since their `.cm` files are alike."""
    for old, new in _renamed(repo, sides).items():
        entry, successor = (Entry(repo, "experiment", name) for name in (old, new))
        if entry.path.is_symlink() or successor.path.is_symlink() or (entry.path / ".cm").exists():
            continue
        if entry.path.is_dir() and successor.path.is_dir():
            folders = [f"experiment/{name}/" for name in (old, new)]
            tracked = run_git(repo.path, "ls-files", "-z", "--", folders[0]).split("\0")[:-1]
            with locked(entry.path, alone=True):
                (kind := kind_of("experiment")).settle(entry)
                kind.unite(entry, successor)
                kind.hand_over(entry, successor)
                remove_directory(entry.path)
            if tracked:
                paths = "\0".join([*tracked, *(name.replace(folders[0], folders[1], 1) for name in tracked)]).encode()
                for words in (["add"], ["commit", "--quiet", f"--message=Move the new points of {old} to {new}"]):
                    listed = "--pathspec-from-file=-", "--pathspec-file-nul"
                    run_git(repo.path, *words, *listed, settings=author, given=paths)


def _renamed(repo: Repo, sides: tuple[str, str]) -> dict[str, str]:
    """Old name -> new. A file of points is named after its content, so one that moved is sure evidence."""
    renamed = {}
    for span in ("...".join(sides), "...".join(reversed(sides))):
        words = run_git(repo.path, "diff", "-M100%", "--diff-filter=R", "--name-status", "-z", span, "--", "experiment")
        paths = [path.split("/") for path in words.split("\0")]
        for old, new in zip(paths[1::3], paths[2::3], strict=True):
            if old[2:] == new[2:] and old[2:] and (old[2] == "points" or old[2].startswith("ckp-")):
                renamed[old[1]] = new[1]
    return renamed
