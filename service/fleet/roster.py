"""The hosts that are there, and the devices of those that have left."""

import logging
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from opverify.service.fleet.host import Description
from opverify.types.device import Device

_MOST_REMEMBERED = 1000
_DEVICES = TypeAdapter(list[Device])
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Member:
    address: str
    description: Description


class Roster:
    """Devices are remembered in a file, so that after a restart the server still knows what "a/gpu0" was like."""

    def __init__(self, file: Path) -> None:
        self._file, self._lock = file, threading.Lock()
        self._connected: set[str] = set()
        self._members: dict[str, Member] = {}
        """By the host's name. Like `_known`, this is replaced and never changed, so that readers need no lock."""
        self._known: dict[str, Device] = {}
        self._started = time.monotonic()
        self._left: dict[str, float] = {}
        try:
            self._known = {device.id: device for device in _DEVICES.validate_json(file.read_bytes())}
        except FileNotFoundError:
            pass
        except (OSError, ValidationError) as problem:
            _log.warning("%s cannot be read, so hosts are unknown until they join: %s", file, problem)

    @property
    def members(self) -> dict[str, Member]:
        return self._members

    def present(self) -> list[Device]:
        members = self._members
        return [device for name in sorted(members) for device in members[name].description.devices]

    def known(self) -> list[Device]:
        return list(self._known.values())

    def absent_since(self, device: Device) -> float:
        """On the monotonic clock. After a restart every host gets its full time to come back."""
        return self._left.get(device.host or "", self._started)

    def update(self, addresses: set[str]) -> set[str]:
        """Drops the members that are not among these workers, and returns the workers that are new."""
        with self._lock:
            new, self._connected = addresses - self._connected, addresses
            for name, member in self._members.items():
                if member.address not in addresses:
                    self._left[name] = time.monotonic()
                    _log.info("host %s has left", name)
            self._members = {name: each for name, each in self._members.items() if each.address in addresses}
        return new

    def admit(self, name: str, member: Member) -> None:
        devices = member.description.devices
        with self._lock:
            if member.address not in self._connected:
                return
            others = [device for device in self._known.values() if device.host != name]
            # The oldest are forgotten first, but never one that is there.
            forgotten = {each.id for each in others[:-_MOST_REMEMBERED] if each.host not in self._members}
            self._known = {device.id: device for device in others + devices if device.id not in forgotten}
            self._members = self._members | {name: member}
            self._save()
        _log.info("host %s has joined with %s", name, "; ".join(each.kind for each in devices) or "no adapter")

    def _save(self) -> None:
        draft = self._file.with_suffix(".new")
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_bytes(_DEVICES.dump_json(self.known()))
            draft.replace(self._file)
        except OSError as problem:
            _log.warning("%s cannot be written, so a restart will forget the hosts: %s", self._file, problem)
