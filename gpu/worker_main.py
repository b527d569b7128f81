"""The child's side of `gpu.worker`."""

import os
import pickle
import pkgutil
import signal
import sys
import threading
import time

from opverify.errors import CandidateError, OpverifyError


def _exit_with_parent(parent: int) -> None:
    """A hung shader would otherwise keep this process alive after the server was killed."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def main(target: str) -> None:
    # Drivers and users' code print; that must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    served = pkgutil.resolve_name(target)()
    while sys.stdin.buffer.peek(1):  # type: ignore[attr-defined, union-attr, unused-ignore]
        method, arguments = pickle.load(sys.stdin.buffer)
        is_spent = False
        try:
            result = getattr(served, method)(*arguments)
        except OpverifyError as problem:
            result = problem
            is_spent = any(sign in str(problem).lower() for sign in ("out of memory", "not enough memory", "is lost"))
        except Exception as problem:
            # Nothing is known about the state that this left behind.
            result, is_spent = CandidateError(f"{type(problem).__name__}: {str(problem)[:4000]}"), True
        pickle.dump((result, is_spent), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
        del result, arguments
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
