"""The small functions of CK's kernel that scripts call beside `access`, with CK's keys and return codes."""

import json
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

from ckrepo.documents import read_json
from ckrepo.errors import CkError, NotFoundError, describe_os_error
from ckrepo.files import write_atomically
from ckrepo.names import random_uid

_Function = Callable[[Mapping[str, Any]], dict[str, Any]]


def out(text: str) -> None:
    print(text, flush=True)


def err(result: Mapping[str, Any]) -> NoReturn:
    """Print a failed result's error, and exit with its code."""
    out(f"Error: {result['error']}")
    sys.exit(result["return"])


def jerr(result: Mapping[str, Any]) -> NoReturn:
    """As `err`, but it stops a notebook's cell and not its kernel."""
    out(f"Error: {result['error']}")
    raise KeyboardInterrupt


def _with_return_code(function: _Function) -> _Function:
    @wraps(function)
    def call(request: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return {"return": 0, **function(request)}
        except OSError as error:
            return {"return": NotFoundError.code, "error": describe_os_error(error)}
        except (CkError, TypeError, ValueError) as error:
            return {"return": 1, "error": str(error)}

    return call


@_with_return_code
def load_json_file(request: Mapping[str, Any]) -> dict[str, Any]:
    return {"dict": read_json(request["json_file"])}


@_with_return_code
def save_json_to_file(request: Mapping[str, Any]) -> dict[str, Any]:
    text = json.dumps(request["dict"], indent=2, sort_keys=request.get("sort_keys") == "yes")
    write_atomically(Path(request["json_file"]), f"{text}\n".encode())
    return {}


@_with_return_code
def gen_uid(_request: Mapping[str, Any]) -> dict[str, Any]:
    return {"data_uid": random_uid()}
