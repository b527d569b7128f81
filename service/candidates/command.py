"""--with command:PROGRAM."""

from typing import Literal

from opverify.service.candidates.in_worker import WorkerCandidate
from opverify.service.workers.pool import WorkerPool
from opverify.types.base import Strict

_EXECUTOR = "opverify.service.workers.executors.command:CommandExecutor"


class CommandSpec(Strict):
    kind: Literal["command"] = "command"
    line: str
    """The program and its arguments, quoted as for a shell."""


class Command(WorkerCandidate):
    def __init__(self, spec: CommandSpec, timeout: float) -> None:
        super().__init__(WorkerPool(_EXECUTOR, spec.line, size=1, timeout=timeout))
