"""--with python:MODULE:FUNCTION or python:FILE.py:FUNCTION."""

from typing import Literal

from opverify.service.candidates.in_worker import WorkerCandidate
from opverify.service.workers.pool import WorkerPool
from opverify.types.base import Strict

_EXECUTOR = "opverify.service.workers.executors.python:PythonExecutor"


class PythonSpec(Strict):
    kind: Literal["python"] = "python"
    function: str
    """MODULE:FUNCTION or FILE.py:FUNCTION."""


class PythonFunction(WorkerCandidate):
    def __init__(self, spec: PythonSpec, timeout: float) -> None:
        super().__init__(WorkerPool(_EXECUTOR, spec.function, size=1, timeout=timeout))
