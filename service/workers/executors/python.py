"""Loads and calls a user's Python function."""

import pkgutil
import runpy
import sys
import traceback
from pathlib import Path

from opverify.client.callables import call
from opverify.errors import CandidateError, OpverifyError, Unsupported
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType

_INNERMOST_FRAMES = 3
_LONGEST_TRACE = 4000


class PythonExecutor:
    def __init__(self, target: str) -> None:
        self._target = target
        module, _, name = target.rpartition(":")
        is_file = module.endswith(".py")
        # Last, so that the user's modules cannot shadow installed ones.
        sys.path.append(str(Path(module).absolute().parent if is_file else Path.cwd()))
        try:
            self._function = runpy.run_path(module)[name] if is_file else pkgutil.resolve_name(target)
        except Exception as problem:
            raise OpverifyError(f"cannot load {target!r} (write FILE.py:FUNCTION): {problem!r}") from None

    def describe(self) -> str:
        return f"python:{self._target}"

    def compute(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        try:
            return call(self._function, case, len(outputs))
        except Unsupported:
            raise
        except Exception:
            trace = traceback.format_exc(limit=-_INNERMOST_FRAMES)
            raise CandidateError(trace[-_LONGEST_TRACE:].strip()) from None
