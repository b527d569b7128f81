"""The child's side of a worker pool."""

import os
import pickle
import pkgutil
import signal
import sys
import threading
import time
from functools import cache

from opverify.errors import CandidateError, OpverifyError

# After these wgpu's device is of no more use.
_FATAL = ("out of memory", "not enough memory", "is lost")


def _exit() -> None:
    """At once and with any children, since a driver's own clean-up may hang."""
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _exit_with_parent(parent: int) -> None:
    """A hung shader would otherwise keep this process alive after the server was killed."""
    while os.getppid() == parent:
        time.sleep(0.5)
    _exit()


def main(target: str, *settings: str) -> None:
    # Drivers and users' code print and read; neither may touch the calls and replies.
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    # Made within the first call, so that the caller learns why if that fails.
    served = cache(lambda: pkgutil.resolve_name(target)(*settings))
    while calls.peek(1):
        method, arguments = pickle.load(calls)
        is_spent = False
        try:
            result = getattr(served(), method)(*arguments)
        except OpverifyError as problem:
            result, is_spent = problem, any(sign in str(problem).lower() for sign in _FATAL)
        except Exception as problem:
            # Nothing is known about the state that this left behind.
            result, is_spent = CandidateError(f"{type(problem).__name__}: {str(problem)[:4000]}"), True
        sys.stdout.flush()
        pickle.dump((result, is_spent), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
        del result, arguments
    _exit()


if __name__ == "__main__":
    main(*sys.argv[1:])
