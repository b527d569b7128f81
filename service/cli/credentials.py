"""opverify credentials."""

from argparse import Namespace

from opverify.service.fleet.security import make_credentials


def run(options: Namespace) -> int:
    make_credentials(options.folder)
    print(f"Wrote the credentials of a new fleet to {options.folder}.")
    print("Copy the folder to the server and to each host, and name it with --credentials.")
    print("Whoever has it can run any code on all of them.")
    return 0
