"""opverify init."""

import shlex
from argparse import Namespace
from pathlib import Path

from opverify.errors import OpverifyError
from opverify.oracle.core.operator import covered_name
from opverify.service.candidates.starting_files import has_starter, starting_files
from opverify.spec.schemas import completed_name


def run(options: Namespace) -> int:
    op = covered_name(completed_name(options.op))
    folder: Path = options.folder or Path(f"{op.lower()}-kernel")
    if folder.exists() and any(folder.iterdir()):
        raise OpverifyError(f"{folder} is not empty; name another folder")
    files = starting_files(op)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    advice = "Try it" if has_starter(op) else "It binds the tensors and computes nothing yet. Write its main(), then"
    print(f"Wrote {folder}: {', '.join(sorted(files))}. {advice}:")
    print(f"  opverify hunt {op} --with {shlex.quote(str(folder))}")
    return 0
