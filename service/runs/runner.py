"""Works through the runs that the server computes itself: all of them, and all their devices, side by side."""

import logging
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from opverify.errors import OpverifyError, Stopped
from opverify.service.runs.database import StoreError
from opverify.service.runs.jobs import judge_stored
from opverify.service.runs.plan import Column, Plan, own_heading
from opverify.service.runs.store import Conflict, NotFound, Store
from opverify.service.verification.dispatch import Dispatcher
from opverify.types.device import BASELINE_SUFFIX
from opverify.types.request import Submission

_OWN_THREADS = 4
"""For cases on this machine. Each run queues one call for each device, so the runs take turns."""
_TURN_SECONDS = 0.1
_MOST_CALLS_TO_HOSTS = 1024
# Hosts get several cases in one call, which then share the scheduler's cost.
_CASES_PER_CALL = 32
_BYTES_PER_CALL = 4 << 20
_SMALL_RUN_CASES = 16
"""A run of at most this many cases is a small request, and goes before bulk work."""
_LOOK_SECONDS = 0.5
"""This often a run looks whether it was cancelled, and whether hosts have joined."""
_log = logging.getLogger(__name__)


@dataclass
class _Lane:
    """The cases of one run that wait for one device, or for one set of hosts."""

    column: Column
    """The first of its columns. There are several if they use the same adapter of this machine."""
    waiting: deque[int] = field(default_factory=deque)
    calls: set[Future[list[int]]] = field(default_factory=set)


class Runner:
    def __init__(self, dispatcher: Dispatcher, store: Store) -> None:
        self._dispatcher, self._store = dispatcher, store
        self._own_threads = ThreadPoolExecutor(_OWN_THREADS, thread_name_prefix="case")
        self._threads_for_hosts = ThreadPoolExecutor(_MOST_CALLS_TO_HOSTS, thread_name_prefix="call")
        self._is_closed = False

    def start(self, run: str, plan: Plan, on_end: Callable[[], None], is_resumed: bool = False) -> None:
        threading.Thread(target=self._work, args=(run, plan, on_end, is_resumed), name="run", daemon=True).start()

    def close(self) -> None:
        """Unfinished runs stay as they are, for the next server."""
        self._is_closed = True
        for threads in (self._own_threads, self._threads_for_hosts):
            threads.shutdown(wait=False, cancel_futures=True)

    def _work(self, run: str, plan: Plan, on_end: Callable[[], None], is_resumed: bool) -> None:
        try:
            if is_resumed and (obstacle := self._obstacle_to_resuming(plan)):
                self._store.leave(run, f"it cannot be resumed here: {obstacle}")
                return
            self._drain(run, plan)
            self._store.end(run, "done")
        except (Conflict, NotFound, Stopped):
            pass  # Cancelled or deleted meanwhile, or the server is shutting down.
        except Exception as problem:
            if self._is_closed:
                return
            if not isinstance(problem, StoreError):
                _log.exception("run %s stopped", run)
            with suppress(OpverifyError):
                self._store.end(run, "interrupted", str(problem))
        finally:
            on_end()

    def _obstacle_to_resuming(self, plan: Plan) -> str | None:
        """Another device must not fill a column that bears the first one's name."""
        for column in plan.columns:
            if column.is_on_hosts:
                if not self._dispatcher.places(column.spec):
                    return f"it needs the fleet that had {column.heading}"
                continue
            try:
                if (heading := own_heading(column.spec, self._dispatcher)) != column.heading:
                    return f"it began on {column.heading}, and the server now has {heading}"
            except Stopped:
                raise
            except OpverifyError as problem:
                return str(problem)
        return None

    def _drain(self, run: str, plan: Plan) -> None:
        lanes = _lanes(plan, self._store.waiting(run))
        while lanes:
            for lane in lanes:
                self._fill(run, plan, lane)
            ended, _ = wait([call for lane in lanes for call in lane.calls], _LOOK_SECONDS, FIRST_COMPLETED)
            if self._is_closed or not (ended or self._store.is_running(run)):
                raise Stopped("the run has ended")
            for lane in lanes:
                for call in lane.calls & ended:
                    lane.calls.remove(call)
                    lane.waiting.extendleft(reversed(call.result()))
            lanes = [lane for lane in lanes if lane.waiting or lane.calls]

    def _fill(self, run: str, plan: Plan, lane: _Lane) -> None:
        threads, judge, places = self._own_threads, self._judge_for_a_turn, 1
        if lane.column.is_on_hosts:
            threads, judge = self._threads_for_hosts, self._judge
            places = max(self._dispatcher.places(lane.column.spec), 1)
        # The last cases go in smaller calls, so that the hosts end together.
        most_cases = min(math.ceil(len(lane.waiting) / places), _CASES_PER_CALL)
        while lane.waiting and len(lane.calls) < places:
            positions = [lane.waiting.popleft() for _ in range(min(most_cases, len(lane.waiting)))]
            lane.calls.add(threads.submit(judge, run, plan, positions))

    def _judge_for_a_turn(self, run: str, plan: Plan, positions: list[int]) -> list[int]:
        """On this machine each result is stored at once. Returns the positions for which the turn was too short."""
        end_of_turn = time.monotonic() + _TURN_SECONDS
        for done, position in enumerate(positions, 1):
            self._judge(run, plan, [position])
            if time.monotonic() > end_of_turn:
                return positions[done:]
        return []

    def _judge(self, run: str, plan: Plan, positions: list[int]) -> list[int]:
        """Stores the results of the first positions, and returns the others."""
        column = plan.column_of(positions[0])
        submission = Submission(candidate=column.spec, time=plan.is_timed)
        cases = self._store.packed_cases(run, positions, _BYTES_PER_CALL)
        jobs = [partial(judge_stored, at, at % plan.rows, submission, case) for at, case in cases.items()]
        records = self._dispatcher.run(column.spec, jobs, is_bulk=plan.rows > _SMALL_RUN_CASES, is_timed=plan.is_timed)
        for record in records:
            if record.lacks_own_case:
                record.case = cases[record.result.position]
            if not column.is_on_hosts:
                record.result.device = column.heading
        self._store.put_all(run, records)
        return positions[len(records) :]


def _lanes(plan: Plan, positions: list[int]) -> list[_Lane]:
    """The columns on one adapter share a lane, so that they do not disturb each other's timing."""
    by_column: dict[int, list[int]] = defaultdict(list)
    for position in positions:
        by_column[position // plan.rows].append(position)
    lanes: dict[int | str, _Lane] = {}
    for number, waiting in by_column.items():
        column = plan.columns[number]
        key = number if column.is_on_hosts else (column.spec.device or "").removesuffix(BASELINE_SUFFIX)
        lanes.setdefault(key, _Lane(column)).waiting.extend(waiting)
    return list(lanes.values())
