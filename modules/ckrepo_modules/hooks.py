"""The hooks that the built-in modules call. Each returns name -> an object, or the text "package.module:name"."""

from collections.abc import Mapping

from ckrepo.hooks import hookspec


@hookspec
def ck_runners() -> Mapping[str, object]:
    """Return the ways to build and time a variant, by the name that `runner:` gives."""
    raise NotImplementedError


@hookspec
def ck_strategies() -> Mapping[str, object]:
    """Return search strategies, by the name that `--strategy` gives."""
    raise NotImplementedError


@hookspec
def ck_importers() -> Mapping[str, object]:
    """Return readers of other tools' result files, by the name that `--format` gives."""
    raise NotImplementedError


@hookspec
def ck_plot_kinds() -> Mapping[str, object]:
    """Return kinds of plot, by the name that `--kind` gives."""
    raise NotImplementedError


@hookspec
def ck_exporters() -> Mapping[str, object]:
    """Return writers of other tools' files, by the name that `export --format` gives."""
    raise NotImplementedError


@hookspec
def ck_point_files() -> Mapping[str, object]:
    """Return `PointFiles` classes, which read another tool's points in place, by the prefix of their files' names."""
    raise NotImplementedError


@hookspec
def ck_observers() -> Mapping[str, object]:
    """Return `Observer` classes, which measure more than time, by the name that `--observe` gives."""
    raise NotImplementedError


@hookspec
def ck_backends() -> Mapping[str, object]:
    """Return `Backend` classes, which own devices, by the name that a runner's `backend` gives."""
    raise NotImplementedError


@hookspec
def ck_program_forms() -> Mapping[str, object]:
    """Return functions that translate a directory with no program.yaml into a description, by the form's name."""
    raise NotImplementedError
