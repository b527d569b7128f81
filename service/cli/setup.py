"""opverify setup."""

from argparse import Namespace
from contextlib import closing

from opverify.service import npm
from opverify.service.settings import Settings
from opverify.service.workers.tint import DAWN, Tint


def run(options: Namespace) -> int:
    if npm.installed(*DAWN) is None:
        print(f"Fetching Tint, in Dawn for Node: npm install {'@'.join(DAWN)}", flush=True)
    folder = npm.install(*DAWN)
    with closing(Tint(Settings.from_flags({"tint": "required"}))) as tint:
        tint.accepts("")
    print(f"Tint is ready, in {folder}")
    return 0
