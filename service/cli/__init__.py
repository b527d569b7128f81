"""The command line. Each command's module is imported only when it runs, so that --help is quick."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module

from opverify.errors import NoAdapter, NoBrowser, OpverifyError, Stopped
from opverify.service.cli.parser import make_parser

_NOT_VERIFIED = 1
_BAD_INPUT = 2
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not end a check.
        sys.stdout.reconfigure(errors="backslashreplace")
    options = make_parser().parse_args(arguments)
    try:
        return int(import_module(f"opverify.service.cli.{options.command}").run(options))
    except OpverifyError as problem:
        print(f"opverify: {problem}", file=sys.stderr)
        if isinstance(problem, Stopped):
            return _INTERRUPTED
        # Without an adapter or a browser cases went unchecked, but nothing is wrong with the input.
        return _NOT_VERIFIED if isinstance(problem, NoAdapter | NoBrowser) else _BAD_INPUT
    except OSError as problem:
        print(f"opverify: {problem.filename or options.command}: {problem.strerror or problem}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
