"""The kernel folder from which a user starts."""

from pathlib import Path

from opverify.service.candidates.skeleton import skeleton_files

STARTERS = Path(__file__).parent / "starters"


def has_starter(op: str) -> bool:
    return (STARTERS / op).is_dir()


def starting_files(op: str) -> dict[str, str]:
    """For a covered operator: a working kernel if there is one, and else a skeleton. By file name."""
    if not has_starter(op):
        return skeleton_files(op)
    return {each.name: each.read_text(encoding="utf-8") for each in sorted((STARTERS / op).iterdir())}
