"""Reads and writes runs and their results."""

import hashlib
import json
import sqlite3
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock, Timeout

from opverify.errors import OpverifyError, quote
from opverify.service.runs import latest
from opverify.service.runs.database import Database, StoreError
from opverify.service.runs.plan import Plan
from opverify.service.runs.records import Record, is_identical_to_oracle
from opverify.types import wire
from opverify.types.case import Case
from opverify.types.device import Device
from opverify.types.run import Cell, LatestResult, Result, ResultDetail, Run, RunRequest, RunState
from opverify.types.tensor import Tensor
from opverify.types.verdict import OracleReply
from opverify.version import __version__

# A client that has been silent for this long is taken to be gone. Its next result revives the run.
_ABANDONED_AFTER_SECONDS = 180.0
_MOST_FRUITLESS_RESUMPTIONS = 3
_LOCK_PROBE_SECONDS = 0.1
Part = Literal["case", "program", "outputs"]


class NotFound(OpverifyError):
    """There is no such run or result."""

    code = "not_found"


class Conflict(OpverifyError):
    """The run's state does not allow the call."""

    code = "conflict"


class Store:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._database = Database(folder, max_bytes)
        self._locks = folder / "locks"
        self._held: dict[str, FileLock] = {}

    def create(
        self, request: RunRequest, total: int, owned: bool, planned: Iterable[Record] = (), plan: Plan | None = None
    ) -> Run:
        """An `owned` run is computed by this process, and counts as interrupted as soon as the process is gone.

        If it has a `plan`, another process can then adopt it.
        """
        run, now = request.id or uuid.uuid4().hex[:12], time.time()
        external = request.external.model_dump_json() if request.external else None
        with self._database.writing() as connection:
            if connection.execute("SELECT 1 FROM runs WHERE id = ?", (run,)).fetchone():
                raise Conflict(f"run {run} exists already")
            connection.execute(
                "INSERT INTO runs (id, title, kind, state, owned, created, updated, version, total, external, "
                "is_tracked) VALUES (?, ?, ?, 'running', ?, ?, ?, ?, ?, ?, 1)",
                (run, request.title, request.kind, owned, now, now, __version__, total, external),
            )
            if plan:
                _write_plan(connection, run, plan)
            for record in planned:
                self._insert(connection, run, record, None)
            if owned:
                self._held[run] = self._lock(run)
                self._held[run].acquire()
        return self.run(run)

    def put(self, run: str, record: Record) -> bool:
        """False if the position has a result already, which is never replaced."""
        return self.put_all(run, [record]) == 1

    def put_all(self, run: str, records: list[Record]) -> int:
        """In one transaction. Returns how many were new."""
        finished = "SELECT 1 FROM results WHERE run = ? AND position = ? AND status NOT NULL"
        with self._database.writing() as connection:
            _check_running(connection, run)
            (last,) = connection.execute("SELECT max(sequence) FROM results WHERE run = ?", (run,)).fetchone()
            stored: list[Result] = []
            for record in records:
                if not connection.execute(finished, (run, record.result.position)).fetchone():
                    stored.append(record.result)
                    self._insert(connection, run, record, (last or 0) + len(stored))
            latest.track(connection, _run_row(connection, run), stored)
            connection.execute(
                "UPDATE runs SET updated = ?, total = max(total, ?) WHERE id = ?",
                (time.time(), max(record.result.position for record in records) + 1, run),
            )
        return len(stored)

    def adopt_unfinished(self) -> dict[str, Plan]:
        """Makes this process the owner of the planned runs whose process is gone. The oldest come first."""
        query = "SELECT id FROM runs WHERE state = 'running' AND plan NOT NULL ORDER BY created"
        with self._database.reading() as connection:
            runs = [run for (run,) in connection.execute(query) if run not in self._held]
        adopted = {}
        for run in runs:
            lock = self._lock(run)
            with suppress(Timeout):
                # Whoever only looks whether the run is abandoned holds the lock for a moment.
                lock.acquire(timeout=_LOCK_PROBE_SECONDS, blocking=True)
                self._held[run] = lock
                if plan := self._count_resumption(run):
                    adopted[run] = plan
        return adopted

    def leave(self, run: str, reason: str) -> None:
        """Gives an adopted run up. It shows as interrupted, and a later process may adopt it again."""
        try:
            with self._database.writing(reserve=True) as connection:
                _check_running(connection, run)
                plan = Plan.model_validate_json(_run_row(connection, run)["plan"])
                plan.fruitless_resumptions = 0
                _write_plan(connection, run, plan, reason)
        finally:
            self._release(run)

    def end(self, run: str, state: RunState, message: str = "") -> Run:
        """Does nothing to a run that has ended already. One that lacks results is `interrupted`, never `done`."""
        try:
            with self._database.writing(reserve=True) as connection:
                total = _run_row(connection, run)["total"]
                done = _count_done(connection, run)
                if state == "done" and done < total:
                    state, message = "interrupted", f"ended with {total - done:,} of {total:,} cases not run"
                connection.execute(
                    "UPDATE runs SET state = ?, message = ? WHERE id = ? AND state = 'running'", (state, message, run)
                )
        finally:
            self._release(run)
        return self.run(run)

    def delete(self, run: str) -> None:
        with self._database.writing(reserve=True) as connection:
            _run_row(connection, run)
            connection.execute("DELETE FROM runs WHERE id = ?", (run,))
            latest.forget_cases_without_results(connection)
            used = " UNION ALL ".join(
                f"SELECT {part}_hash FROM results WHERE {part}_hash NOT NULL" for part in get_args(Part)
            )
            connection.execute(f"DELETE FROM blobs WHERE hash NOT IN ({used})")
        self._release(run)
        with suppress(StoreError):
            self._database.shrink()

    def run(self, run: str) -> Run:
        with self._database.reading() as connection:
            return self._describe(connection, _run_row(connection, run))

    def runs(self, limit: int, offset: int) -> list[Run]:
        """The newest first."""
        with self._database.reading() as connection:
            rows = connection.execute("SELECT * FROM runs ORDER BY created DESC LIMIT ? OFFSET ?", (limit, offset))
            return [self._describe(connection, row) for row in rows.fetchall()]

    def running(self) -> list[Run]:
        """The runs in progress, however old. The newest first."""
        with self._database.reading() as connection:
            rows = connection.execute("SELECT * FROM runs WHERE state = 'running' ORDER BY created DESC").fetchall()
            return [self._describe(connection, row) for row in rows if not self._is_abandoned(row)]

    def matrix(self) -> list[Cell]:
        """For each operator and device, the counts of each case's latest result."""
        self._track_older_runs()
        with self._database.reading() as connection:
            return latest.cells(connection)

    def latest_results(self, column: str) -> list[LatestResult]:
        """The results that one column of the matrix counts."""
        self._track_older_runs()
        with self._database.reading() as connection:
            return latest.results_in(connection, column)

    def external_device(self, run: str) -> Device | None:
        with self._database.reading() as connection:
            described = _run_row(connection, run)["external"]
        return Device.model_validate_json(described) if described else None

    def is_owned(self, run: str) -> bool:
        """Whether a process here computes the run's results, and not a caller."""
        with self._database.reading() as connection:
            return bool(_run_row(connection, run)["owned"])

    def is_running(self, run: str) -> bool:
        """Whether it takes results. Quicker than `run`, which counts them."""
        with self._database.reading() as connection:
            return bool(_run_row(connection, run)["state"] == "running")

    def plan(self, run: str) -> Plan | None:
        with self._database.reading() as connection:
            stored = _run_row(connection, run)["plan"]
        return Plan.model_validate_json(stored) if stored else None

    def waiting(self, run: str) -> list[int]:
        """The positions that have no result yet."""
        query = "SELECT position FROM results WHERE run = ? AND status IS NULL ORDER BY position"
        with self._database.reading() as connection:
            return [position for (position,) in connection.execute(query, (run,))]

    def packed_cases(self, run: str, positions: list[int], enough_bytes: int) -> dict[int, bytes]:
        """Of the first of these waiting positions: at least one, and no further once they reach `enough_bytes`."""
        query = "SELECT content FROM results JOIN blobs ON hash = case_hash WHERE run = ? AND position = ?"
        cases, nbytes = {}, 0
        with self._database.reading() as connection:
            _check_running(connection, run)
            for position in positions:
                if (row := connection.execute(query, (run, position)).fetchone()) is None:
                    raise NotFound(f"run {run} has no case {position}")
                cases[position] = row[0]
                nbytes += len(row[0])
                if nbytes >= enough_bytes:
                    break
        return cases

    def summaries(self, run: str) -> list[str]:
        """Each Result as JSON, in order, waiting ones included."""
        with self._database.reading() as connection:
            _run_row(connection, run)
            rows = connection.execute("SELECT summary FROM results WHERE run = ? ORDER BY position", (run,))
            return [summary for (summary,) in rows]

    def results(self, run: str) -> list[Result]:
        with self._database.reading() as connection:
            return _results(connection, _run_row(connection, run)["id"])

    def completed_after(self, run: str, sequence: int) -> list[tuple[int, str]]:
        """The sequence number and JSON of each result that was completed after number `sequence`."""
        query = "SELECT sequence, summary FROM results WHERE run = ? AND sequence > ? ORDER BY sequence"
        with self._database.reading() as connection:
            return [(number, summary) for number, summary in connection.execute(query, (run, sequence))]

    def result(self, run: str, position: int) -> Result:
        return Result.model_validate_json(self._result_row(run, position)["summary"])

    def detail(self, run: str, position: int) -> ResultDetail:
        """Only what is stored; `details.describe` adds what has to be worked out from the case."""
        row = self._result_row(run, position)
        fields = {"version": __version__} | json.loads(row["summary"]) | json.loads(row["detail"] or "{}")
        detail = ResultDetail.model_validate(fields)
        detail.has_program = row["program_hash"] is not None
        detail.has_outputs = row["outputs_hash"] is not None or is_identical_to_oracle(detail)
        return detail

    def part(self, run: str, position: int, part: Part) -> bytes | None:
        digest = self._result_row(run, position)[f"{part}_hash"]
        with self._database.reading() as connection:
            row = connection.execute("SELECT content FROM blobs WHERE hash = ?", (digest,)).fetchone()
        return None if row is None else bytes(row[0])

    def case(self, run: str, position: int) -> Case:
        if (content := self.part(run, position, "case")) is None:
            raise NotFound("the case of this result was not stored")
        return wire.from_safetensors(Case, content, wire.REQUEST_KEY)

    def outputs(self, run: str, position: int) -> list[Tensor] | None:
        content = self.part(run, position, "outputs")
        return None if content is None else wire.from_safetensors(OracleReply, content, wire.REPLY_KEY).outputs

    def close(self) -> None:
        for run in list(self._held):
            self._release(run)
        self._database.close()

    def _track_older_runs(self) -> None:
        """Once after an upgrade. A transaction for each run lets other writers in between."""
        with self._database.reading() as connection:
            runs = connection.execute("SELECT * FROM runs WHERE NOT is_tracked ORDER BY created").fetchall()
        for run in runs:
            with self._database.writing() as connection:
                latest.track(connection, run, _results(connection, run["id"]))
                connection.execute("UPDATE runs SET is_tracked = 1 WHERE id = ?", (run["id"],))

    def _count_resumption(self, run: str) -> Plan | None:
        """Ends the run instead if it must not go on."""
        with self._database.writing(reserve=True) as connection:
            row = _run_row(connection, run)
            if row["version"] == __version__:
                plan, done = Plan.model_validate_json(row["plan"]), _count_done(connection, run)
                plan.fruitless_resumptions = plan.fruitless_resumptions + 1 if done == plan.done_when_resumed else 1
                plan.done_when_resumed = done
                # A case that brings the server down must not do so at every start.
                if plan.fruitless_resumptions <= _MOST_FRUITLESS_RESUMPTIONS and row["state"] == "running":
                    _write_plan(connection, run, plan)
                    return plan
                reason = (
                    f"{_MOST_FRUITLESS_RESUMPTIONS} servers in a row resumed it, and stopped before the next result"
                )
            else:
                reason = f"opverify {row['version']} began it, and another version does not resume it"
        self.end(run, "interrupted", reason)
        return None

    def _result_row(self, run: str, position: int) -> sqlite3.Row:
        with self._database.reading() as connection:
            _run_row(connection, run)
            query = "SELECT * FROM results WHERE run = ? AND position = ?"
            row: sqlite3.Row | None = connection.execute(query, (run, position)).fetchone()
        if row is None:
            raise NotFound(f"run {run} has no result {position}")
        return row

    @staticmethod
    def _insert(connection: sqlite3.Connection, run: str, record: Record, sequence: int | None) -> None:
        hashes = [_insert_blob(connection, content) for content in (record.case, record.program, record.outputs)]
        result = record.result
        summary = result.model_dump_json(exclude_none=True)
        connection.execute(
            "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (run, result.position, sequence, result.status, result.device, result.op, *hashes, summary, record.detail),
        )

    def _describe(self, connection: sqlite3.Connection, row: sqlite3.Row) -> Run:
        described = {name: row[name] for name in ("id", "title", "kind", "state", "message", "version", "total")}
        run = Run(**described, created=datetime.fromtimestamp(row["created"], UTC))
        if run.state == "running" and self._is_abandoned(row):
            # The owner may have finished between the query and the look at its lock.
            again = _run_row(connection, run.id)
            run.state, run.message, run.total = again["state"], again["message"], again["total"]
            if run.state == "running":
                gone = "the process that ran it stopped" if row["owned"] else "its client stopped sending results"
                run.state, run.message = "interrupted", run.message or gone
        query = "SELECT status, device, count(*) FROM results WHERE run = ? GROUP BY status, device"
        for status, device, count in connection.execute(query, (run.id,)):
            if status is not None:
                run.counts[status] = run.counts.get(status, 0) + count
            if device is not None and device not in run.devices:
                run.devices.append(device)
        return run

    def _is_abandoned(self, row: sqlite3.Row) -> bool:
        if not row["owned"]:
            return bool(time.time() - row["updated"] > _ABANDONED_AFTER_SECONDS)
        if row["id"] in self._held:
            return False
        try:
            with self._lock(row["id"]):
                return True
        except Timeout:
            return False

    def _lock(self, run: str) -> FileLock:
        """Held by a run's owner. The system releases it however its process ends, kill -9 included."""
        return FileLock(self._locks / f"{run}.lock", blocking=False, thread_local=False)

    def _release(self, run: str) -> None:
        if lock := self._held.pop(run, None):
            lock.release()
            # Windows does not delete a file that another process has open.
            with suppress(OSError):
                Path(lock.lock_file).unlink()


def _insert_blob(connection: sqlite3.Connection, content: bytes | None) -> bytes | None:
    """Returns the hash under which it is stored."""
    if content is None:
        return None
    digest = hashlib.sha256(content).digest()
    connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest, content))
    return digest


def _results(connection: sqlite3.Connection, run: str) -> list[Result]:
    # In older stores only the detail says whether the adapter was a software one.
    query = "SELECT summary, json_extract(detail, '$.adapter.software') FROM results WHERE run = ? ORDER BY position"
    results = []
    for summary, is_software in connection.execute(query, (run,)):
        results.append(Result.model_validate_json(summary))
        results[-1].software = bool(is_software)
    return results


def _write_plan(connection: sqlite3.Connection, run: str, plan: Plan, message: str = "") -> None:
    connection.execute("UPDATE runs SET plan = ?, message = ? WHERE id = ?", (plan.model_dump_json(), message, run))


def _count_done(connection: sqlite3.Connection, run: str) -> int:
    return int(connection.execute("SELECT count(status) FROM results WHERE run = ?", (run,)).fetchone()[0])


def _check_running(connection: sqlite3.Connection, run: str) -> None:
    if (state := _run_row(connection, run)["state"]) != "running":
        raise Conflict(f"the run is {state}")


def _run_row(connection: sqlite3.Connection, run: str) -> sqlite3.Row:
    row: sqlite3.Row | None = connection.execute("SELECT * FROM runs WHERE id = ?", (run,)).fetchone()
    if row is None:
        raise NotFound(f"there is no run {quote(run)}")
    return row
