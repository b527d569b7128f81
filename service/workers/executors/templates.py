"""Renders a kernel folder whose files came in a request, within limits of time and memory."""

import mmap
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opverify.errors import CandidateError, InvalidCase
from opverify.gpu.runtime.admission import check_program
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import operators, resolve
from opverify.service.candidates.folder_scope import MANIFEST
from opverify.service.candidates.kernel_folder import KernelFolder
from opverify.types.case import Case
from opverify.types.program import Program

_PROCESSOR_SECONDS = 2
_REMINDER_SECONDS = 0.1
"""Jinja swallows an error while it folds constants, so the time limit is raised again and again."""
_MEMORY_BYTES = 256 << 20


class Templates:
    def render(self, files: dict[str, str], case: Case, limits: Limits, max_wgsl: int) -> tuple[Program, list[str]]:
        """The Program, and the readings that the folder excuses."""
        # Loading the operators and resolving the case are not the templates' work.
        operators()
        operator = resolve(case, limits)
        with _limited():
            folder = KernelFolder(files)
            try:
                program = folder.render(operator)
                check_program(operator, program, max_wgsl)
            except InvalidCase as malformed:
                # The case is valid, so it is the folder that made a Program which is not.
                raise CandidateError(f"{MANIFEST}: {malformed}") from None
        return program, folder.excused


def _out_of_time(*_: object) -> None:
    raise TimeoutError(f"a kernel's templates may take {_PROCESSOR_SECONDS} s of processor time")


@contextmanager
def _limited() -> Iterator[None]:
    """Elsewhere than on Linux, only the worker's deadline holds."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    finite = [each for each in before if each != resource.RLIM_INFINITY]
    resource.setrlimit(resource.RLIMIT_AS, (min([mapped + _MEMORY_BYTES, *finite]), before[1]))
    signal.signal(signal.SIGPROF, _out_of_time)
    signal.setitimer(signal.ITIMER_PROF, _PROCESSOR_SECONDS, _REMINDER_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, before)
