"""opverify init."""

import shlex
import shutil
from argparse import Namespace
from pathlib import Path

from opverify.errors import OpverifyError
from opverify.oracle.core.operator import covered_name

STARTERS = Path(__file__).parents[1] / "candidates" / "starters"


def run(options: Namespace) -> int:
    op = covered_name(options.op)
    folder: Path = options.folder or Path(f"{op.lower()}-kernel")
    if folder.exists() and any(folder.iterdir()):
        raise OpverifyError(f"{folder} is not empty; name another folder")
    if not (STARTERS / op).is_dir():
        raise OpverifyError(
            f"there is no starter for {op}; there is for {', '.join(sorted(p.name for p in STARTERS.iterdir()))}"
        )
    shutil.copytree(STARTERS / op, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    print(f"Wrote {folder}: {', '.join(sorted(file.name for file in folder.iterdir()))}. Try it:")
    print(f"  opverify hunt {op} --with {shlex.quote(str(folder))}")
    return 0
