"""ck-lite's core. `import ckrepo as ck` stands in for `import ck.kernel as ck`."""

from ckrepo import release  # isort: skip
from ckrepo.actions import Action
from ckrepo.ck_functions import err, gen_uid, jerr, load_json_file, out, save_json_to_file
from ckrepo.dispatch import access, version
from ckrepo.entries import Entry
from ckrepo.errors import CkError
from ckrepo.hooks import hookimpl
from ckrepo.names import Target
from ckrepo.timers import timer

__version__ = release.VERSION
__all__ = ["Action", "CkError", "Entry", "Target", "access", "hookimpl", "timer", "version"]
__all__ += ["err", "gen_uid", "jerr", "load_json_file", "out", "save_json_to_file"]
