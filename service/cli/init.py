"""opverify init."""

import shlex
import shutil
from argparse import Namespace
from pathlib import Path

from opverify.errors import OpverifyError
from opverify.oracle.core.operator import covered_name
from opverify.spec.schemas import completed_name

STARTERS = Path(__file__).parents[1] / "candidates" / "starters"


def run(options: Namespace) -> int:
    op = covered_name(completed_name(options.op))
    folder: Path = options.folder or Path(f"{op.lower()}-kernel")
    if folder.exists() and any(folder.iterdir()):
        raise OpverifyError(f"{folder} is not empty; name another folder")
    if not (STARTERS / op).is_dir():
        raise OpverifyError(f"there is no starter for {op}; there is for {_listing(STARTERS)}")
    # copyfile leaves the modes behind: an installed starter may be read-only.
    shutil.copytree(STARTERS / op, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    print(f"Wrote {folder}: {_listing(folder)}. Try it:")
    print(f"  opverify hunt {op} --with {shlex.quote(str(folder))}")
    return 0


def _listing(folder: Path) -> str:
    return ", ".join(sorted(each.name for each in folder.iterdir()))
