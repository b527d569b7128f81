"""The child's side of a worker pool."""

import os
import pickle
import pkgutil
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from io import BufferedReader, BufferedWriter

import psutil

from opverify.errors import CandidateError, DeviceLost, OpverifyError
from opverify.service.workers.processes import is_alive, kill_descendants, kill_group

_PARENT_CHECK_SECONDS = 0.5
_LONGEST_MESSAGE = 4000
_STDIN, _STDOUT, _STDERR = 0, 1, 2


def _exit() -> None:
    """Ends this process and its children without cleaning up, since a driver's own clean-up may hang."""
    kill_descendants(os.getpid())
    kill_group(os.getpid())
    os._exit(0)


def _exit_with(owner: int) -> None:
    """A hung shader would otherwise keep this process alive after the server was killed.

    getppid would not do: on Windows it keeps naming a dead parent, and that may be only a venv's launcher.
    """
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(owner)
        while is_alive(process):
            time.sleep(_PARENT_CHECK_SECONDS)
    _exit()


def _take_over_pipes() -> tuple[BufferedReader, BufferedWriter]:
    """Moves calls and replies off standard input and output, which drivers and users' code may read and print to."""
    calls, replies = os.fdopen(os.dup(_STDIN), "rb"), os.fdopen(os.dup(_STDOUT), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
    os.dup2(_STDERR, _STDOUT)
    return calls, replies


def main(owner: str, target: str, *target_arguments: str) -> None:
    calls, replies = _take_over_pipes()
    threading.Thread(target=_exit_with, args=(int(owner),), daemon=True).start()
    # Made within the first call, so that the caller learns why if that fails.
    executor = cache(lambda: pkgutil.resolve_name(target)(*target_arguments))
    while calls.peek(1):
        method, arguments = pickle.load(calls)
        must_restart = False
        try:
            reply = getattr(executor(), method)(*arguments)
        except OpverifyError as problem:
            reply, must_restart = problem, isinstance(problem, DeviceLost)
        except Exception as problem:
            reply = CandidateError(f"{type(problem).__name__}: {str(problem)[:_LONGEST_MESSAGE]}")
            # Nothing is known about the state that this left behind.
            must_restart = True
        sys.stdout.flush()
        pickle.dump((reply, must_restart), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
        # An idle worker must not hold on to the last case's tensors.
        del reply, arguments
    _exit()


if __name__ == "__main__":
    main(*sys.argv[1:])
