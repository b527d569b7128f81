"""Starting and ending processes in ways that mean the same on Linux, macOS and Windows."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

import psutil

IN_OWN_GROUP: dict[str, Any] = {"start_new_session": True}
"""Options of Popen. Ctrl-C then does not reach the process."""
if sys.platform == "win32":
    IN_OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
_LARGEST_PLAIN_STATUS = 255


def program_arguments(line: str) -> str | list[str]:
    """For Popen. Windows splits a command line itself, by rules under which a backslash belongs to its path."""
    if not line.strip():
        raise ValueError("it names no program")
    return line if sys.platform == "win32" else shlex.split(line)


def kill_descendants(pid: int) -> None:
    """Also those that have left the process group, and on Windows, where a group cannot be killed."""
    with suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()


def kill_group(leader: int) -> None:
    """Reaches the processes whose parent has died already. Windows has nothing of the kind."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def describe_status(status: int) -> str:
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    # Windows reports a crash with a code such as 0xC0000005.
    return f"exit status {status}" if status <= _LARGEST_PLAIN_STATUS else f"exit status 0x{status:08X}"
