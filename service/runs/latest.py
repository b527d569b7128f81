"""The latest result of each case on each device, whichever check gave it.

Cases are recognised as in a baseline. One that cannot be recognised counts as new, so no pass hides its failure.
"""

import json
import sqlite3
from collections.abc import Iterable

from opverify.formats.selection import is_unnamed
from opverify.service.runs.pairing import column_of, has_run
from opverify.types.run import Cell, LatestResult, Result

# CROSS JOIN fixes the order of the loops, so that the time grows with the cases and not with the runs.
_LATEST = """
    tracked_cases CROSS JOIN tracked_results AS latest ON latest.tracked_case = id
    AND latest.created = (SELECT max(created) FROM tracked_results WHERE tracked_case = id)
"""


def track(connection: sqlite3.Connection, run: sqlite3.Row, results: Iterable[Result]) -> None:
    """Notes results of this run. Repeating it is harmless."""
    if run["kind"] != "check":
        return
    for result in results:
        if has_run(result) and result.device:
            case = _recognise(connection, run, result)
            connection.execute(
                "INSERT OR IGNORE INTO tracked_results VALUES (?, ?, ?, ?, ?, ?)",
                (case, run["created"], run["id"], result.position, result.status, result.device),
            )


def forget_cases_without_results(connection: sqlite3.Connection) -> None:
    connection.execute(
        "DELETE FROM tracked_cases WHERE NOT EXISTS (SELECT 1 FROM tracked_results WHERE tracked_case = id)"
    )


def cells(connection: sqlite3.Connection) -> list[Cell]:
    query = f"""
        SELECT op, heading, device, run, status, count(*) FROM {_LATEST}
        GROUP BY op, heading, device, run, status ORDER BY max(created) DESC
    """
    found: dict[tuple[str, str, str], Cell] = {}
    for op, column, device, run, status, count in connection.execute(query):
        if (key := (op, column, device)) not in found:
            found[key] = Cell(op=op, column=column, device=device, run=run)
        found[key].counts[status] = found[key].counts.get(status, 0) + count
    return list(found.values())


def results_in(connection: sqlite3.Connection, column: str) -> list[LatestResult]:
    query = f"""
        SELECT run, summary FROM {_LATEST} CROSS JOIN results USING (run, position)
        WHERE heading = ? ORDER BY tracked_cases.op, id, position
    """
    rows = connection.execute(query, (column,))
    return [LatestResult.model_validate(json.loads(summary) | {"run": run}) for run, summary in rows]


def _recognise(connection: sqlite3.Connection, run: sqlite3.Row, result: Result) -> int:
    """The id of the result's case, which is added if it is new."""
    scope = column_of(result), result.op
    is_named = not is_unnamed(result.name, result.file)
    place = json.dumps([result.name, result.file])
    content = result.case_digest and f"{result.case_digest} {result.name if is_named else ''}"
    select = "SELECT id, content FROM tracked_cases WHERE heading = ? AND op = ?"
    if same := connection.execute(f"{select} AND content = ?", (*scope, content)).fetchone():
        return int(same["id"])

    namesakes = connection.execute(f"{select} AND place = ? LIMIT 2", (*scope, place)).fetchall()
    if len(namesakes) == 1:
        case, earlier_content = namesakes[0]
        # A name that is its own survives an edit. Without a digest, the place is all there is to go by.
        may_be_edited = is_named or not (content and earlier_content)
        if may_be_edited and not (content and _is_in_run(connection, case, run)):
            connection.execute("UPDATE tracked_cases SET content = coalesce(?, content) WHERE id = ?", (content, case))
            return int(case)
    insert = "INSERT INTO tracked_cases VALUES (NULL, ?, ?, ?, ?)"
    return connection.execute(insert, (*scope, place, content)).lastrowid or 0


def _is_in_run(connection: sqlite3.Connection, case: int, run: sqlite3.Row) -> bool:
    query = "SELECT 1 FROM tracked_results WHERE tracked_case = ? AND created = ?"
    return connection.execute(query, (case, run["created"])).fetchone() is not None
