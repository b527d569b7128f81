"""--with python:MODULE:FUNCTION or python:FILE.py:FUNCTION."""

import pkgutil
import runpy
import sys
import traceback
from pathlib import Path

from opverify.client.callables import call
from opverify.errors import CandidateError, OpverifyError, Unsupported
from opverify.service.candidates.runtimes.base import Runtime
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType


class Python(Runtime):
    def __init__(self, target: str) -> None:
        self._target = target
        where, _, name = target.rpartition(":")
        # Last, so that the user's modules cannot shadow ours.
        sys.path.append(str(Path(where).absolute().parent if where.endswith(".py") else Path.cwd()))
        try:
            self._function = runpy.run_path(where)[name] if where.endswith(".py") else pkgutil.resolve_name(target)
        except Exception as problem:
            raise OpverifyError(f"cannot load {target!r} (write FILE.py:FUNCTION): {problem!r}") from None

    def describe(self) -> str:
        return f"python:{self._target}"

    def compute(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        try:
            return call(self._function, case)
        except Unsupported:
            raise
        except Exception:
            raise CandidateError(traceback.format_exc(limit=-3)[-4000:].strip()) from None
