"""Bytes that are known by their digests, so that none cross the network twice."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from opverify.errors import InvalidCase

_DIGEST_CHARACTERS = 32
_BUDGET_BYTES = 192 << 20
"""What a phone can spare. A job that needs more gets it for as long as it runs."""
_BYTES_PER_ENTRY = 200


def digest_of(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_CHARACTERS]


@dataclass(frozen=True)
class Content:
    """The page joins the pieces. A weight that is a piece of its own is sent once, whatever models hold it."""

    digests: list[str]
    pieces: dict[str, bytes]

    @classmethod
    def of(cls, *parts: bytes | memoryview) -> Self:
        pieces = [bytes(part) for part in parts]
        digests = [digest_of(piece) for piece in pieces]
        return cls(digests, dict(zip(digests, pieces, strict=True)))


class SharedBytes:
    """What both this process and one page hold. The page keeps all that it gets or sends, until told to forget it."""

    def __init__(self) -> None:
        self._held: OrderedDict[str, bytes] = OrderedDict()
        self._size = 0

    def share(self, pieces: dict[str, bytes]) -> tuple[dict[str, bytes], list[str]]:
        """The pieces that have to be sent, and the digests that the page is to forget."""
        missing = {digest: piece for digest, piece in pieces.items() if digest not in self._held}
        self._hold(pieces.items())
        forgotten = []
        while self._size > _BUDGET_BYTES and len(self._held) > len(pieces):
            digest, piece = self._held.popitem(last=False)
            self._size -= len(piece) + _BYTES_PER_ENTRY
            forgotten.append(digest)
        return missing, forgotten

    def receive(self, digests: list[str], uploads: dict[str, bytes]) -> dict[str, bytes]:
        """The bytes of each digest that a reply names."""
        if any(digest_of(piece) != digest for digest, piece in uploads.items()):
            raise InvalidCase("reply", "some bytes do not have their digest")
        if not all(digest in uploads or digest in self._held for digest in digests):
            raise InvalidCase("reply", "it names bytes that were never sent")
        found = {digest: self._held.get(digest, uploads.get(digest, b"")) for digest in digests}
        self._hold(found.items())
        return found

    def _hold(self, pieces: Iterable[tuple[str, bytes]]) -> None:
        for digest, piece in pieces:
            if digest not in self._held:
                self._held[digest] = piece
                self._size += len(piece) + _BYTES_PER_ENTRY
            self._held.move_to_end(digest)
