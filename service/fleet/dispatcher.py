"""Takes work to the hosts that fit it, and sees that every job has one outcome whatever becomes of them.

Dask picks the host, keeps the queues and notices a dead host. Here is only what follows from that for a case.
"""

import logging
import re
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from opverify.errors import CandidateError, HostLost, NoHost, OpverifyError, Stopped
from opverify.service.fleet import host
from opverify.service.fleet.cluster import Cluster, Withdrawn, WorkerLost
from opverify.service.fleet.roster import Member, Roster
from opverify.service.fleet.scheduler import OwnScheduler
from opverify.service.fleet.security import Endpoint
from opverify.service.fleet.tuning import tune_dask
from opverify.service.verification.dispatch import Dispatcher, Job, Outcome, Site
from opverify.service.verification.engine import Engine
from opverify.service.workers.device_names import also_fits_own, expand, on_hosts, with_onnxruntime
from opverify.types.candidate import OnnxRuntimeSpec, OutputsSpec, Problem, ProblemSpec, ServedSpec
from opverify.types.device import BASELINE_SUFFIX, Device

_LOOK_SECONDS = 0.2
_HOST_IN_HEADING = re.compile(r"(?:^| on )([\w.-]+)/(?:gpu\d+(?::baseline)?|onnxruntime:\w+)$")
"""As in a/gpu0, "my-pad on a/gpu0" and a/onnxruntime:cpu."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Route:
    """Where a candidate may run."""

    spec: ServedSpec
    name: str
    """Of its device."""
    named: list[Device]
    """What the name fitted when the work arrived, whether or not those hosts were there."""


class FleetDispatcher(Dispatcher):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        settings = engine.settings
        if settings.fleet and settings.cluster:
            raise OpverifyError("give --fleet to start a scheduler or --cluster to use one, not both")
        endpoint = Endpoint.parse(settings.fleet or settings.cluster or "", settings.credentials)
        tune_dask()
        self._for_hosts = settings.for_hosts()
        self._roster = Roster(settings.data_dir / "hosts.json")
        self._closed = threading.Event()
        self._one_suspect = threading.Lock()
        self.scheduler = OwnScheduler(endpoint, settings.host_silence) if settings.fleet else None
        self.address = str(self.scheduler.endpoint if self.scheduler else endpoint)
        self._cluster = Cluster(
            self.scheduler.from_here if self.scheduler else endpoint, self.scheduler, self._on_workers
        )
        try:
            self._cluster.open()
        except BaseException:
            self.close()
            raise

    def devices(self) -> list[Device]:
        return super().devices() + self._roster.present()

    def has_left(self, heading: str) -> bool:
        found = _HOST_IN_HEADING.search(heading)
        return found is not None and found[1] not in self._roster.members

    def places(self, spec: ServedSpec) -> int:
        if (route := self._route(spec)) is None:
            return 0
        # One call more than a host runs at once hides the round trip.
        return max(sum(member.description.bulk_places + 1 for member in self._available(route)[1]), 1)

    def run(
        self, spec: ServedSpec, jobs: Sequence[Job[Outcome]], *, is_bulk: bool = False, is_timed: bool = False
    ) -> list[Outcome]:
        if (route := self._route(spec)) is None:
            return super().run(spec, jobs)
        outcomes: list[Any]
        try:
            outcomes = self._call(route, jobs, is_bulk=is_bulk, is_timed=is_timed)
        except WorkerLost as loss:
            outcomes = [self._try_suspect(route, job, loss.name, is_timed) for job in jobs]
        return [self._settle(route, job, outcome) for job, outcome in zip(jobs, outcomes, strict=False)]

    def close(self) -> None:
        self._closed.set()
        self._cluster.close()
        if self.scheduler:
            self.scheduler.close()

    def _route(self, spec: ServedSpec) -> _Route | None:
        """None for what is judged on this machine."""
        if isinstance(spec, OutputsSpec) or (isinstance(spec, ProblemSpec) and not spec.is_wgsl):
            return None
        if isinstance(spec, OnnxRuntimeSpec):
            name = spec.device or ""
        else:
            name = spec.device or self.engine.settings.device or ""
            if name.lower() in ("", "baseline") and not super().devices() and self._roster.known():
                name = expand(self._roster.present() or self._roster.known(), name)[0]
        named = self._fitting(spec, name)
        return _Route(spec, name, named) if named else None

    def _fitting(self, spec: ServedSpec, name: str) -> list[Device]:
        if isinstance(spec, OnnxRuntimeSpec):
            return on_hosts(with_onnxruntime(self._roster.known()), name)
        return on_hosts(super().devices() + self._roster.known(), name)

    def _available(self, route: _Route) -> tuple[list[str], list[Member]]:
        """The ids of the devices that fit and are there, or else of those that are like them; and their hosts."""
        members = self._roster.members
        devices = [device for device in self._fitting(route.spec, route.name) if device.host in members]
        devices = devices or [device for device in self._like(route) if device.host in members]
        return [device.id for device in devices], [members[name] for name in {each.host or "" for each in devices}]

    def _like(self, route: _Route) -> list[Device]:
        known = self._roster.known()
        if isinstance(route.spec, OnnxRuntimeSpec):
            known = [each for each in with_onnxruntime(known) if each.runtimes == route.named[0].runtimes]
        if route.name.lower().endswith(BASELINE_SUFFIX):
            known = [device.baseline() for device in known]
        kinds = {device.kind for device in route.named}
        return [device for device in known if device.kind in kinds]

    def _call(self, route: _Route, jobs: Sequence[Job[Any]], **options: bool) -> list[Any]:
        """For the first jobs, what each returned or why it could not. Raises WorkerLost."""
        while True:
            if self._falls_to_server(route):
                return super().run(route.spec, jobs[:1])
            try:
                devices, members = self._wait_for_hosts(route)
            except NoHost as absence:
                return [absence] * len(jobs)
            call = partial(host.work, self._for_hosts, route.spec, devices, jobs)
            try:
                outcomes: list[Any] = self._cluster.attempt(call, [each.address for each in members], **options)
            except Withdrawn:
                continue
            except CandidateError as failure:
                return [failure]
            # A host that is shutting down says nothing about the case.
            if not any(isinstance(outcome, Stopped) for outcome in outcomes):
                return outcomes

    def _falls_to_server(self, route: _Route) -> bool:
        """Part of a name may fit the server's own adapter too, which hosts that have left must not hide."""
        is_wgsl = not isinstance(route.spec, OnnxRuntimeSpec)
        return is_wgsl and also_fits_own(super().devices() + route.named, route.name) and not self._available(route)[0]

    def _try_suspect(self, route: _Route, job: Job[Any], first_host: str, is_timed: bool) -> Any:
        """A job whose host went down may be the cause. It gets one more host, which it shares with no other suspect.

        A host that goes down before it has started the job does not count.
        """
        while True:
            with suppress(NoHost):
                # Outside the lock, so that it does not hold up the suspects of other devices.
                self._wait_for_hosts(route)
            with self._one_suspect:
                try:
                    return self._call(route, [job], is_timed=is_timed, announces_start=True)[0]
                except WorkerLost as loss:
                    if loss.had_started:
                        return HostLost(
                            f"host {first_host} went down while it held this case, and then host {loss.name} "
                            "while it ran it; the case may be the cause, so it is not sent to another"
                        )

    def _wait_for_hosts(self, route: _Route) -> tuple[list[str], list[Member]]:
        """The time counts from when the last host left, so the cases of a long run do not each wait it out."""
        patience = self.engine.settings.host_wait
        while not self._closed.is_set():
            devices, members = self._available(route)
            if devices:
                return devices, members
            last_seen = max(map(self._roster.absent_since, route.named + self._like(route)))
            if time.monotonic() > last_seen + patience:
                raise NoHost(
                    f"not run: {route.named[0].id} ({route.named[0].kind}) has left, and no device like it "
                    f"has joined within {patience:g} s (host_wait)"
                )
            self._closed.wait(_LOOK_SECONDS)
        raise Stopped("opverify is shutting down")

    def _settle(self, route: _Route, job: Job[Outcome], outcome: Outcome | OpverifyError) -> Outcome:
        """A job that no host finished is done here, on a candidate that only says why."""
        if isinstance(outcome, CandidateError):
            return job(Site(self.engine, ProblemSpec(problem=Problem.of_candidate(outcome)), route.named[0]))
        if isinstance(outcome, OpverifyError):
            raise outcome
        return outcome

    def _on_workers(self, names: dict[str, str]) -> None:
        for address in self._roster.update(set(names)):
            name = host.host_name(names[address])
            threading.Thread(target=self._admit, args=(name, address), name="new host", daemon=True).start()

    def _admit(self, name: str, address: str) -> None:
        try:
            description = self._cluster.attempt(partial(host.describe, self._for_hosts), [address])
        except (Withdrawn, WorkerLost, Stopped):
            return
        except CandidateError as failure:
            _log.warning("host %r is refused: %s", name, failure)
            return
        self._roster.admit(name, Member(address, description))
