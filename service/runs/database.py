"""The SQLite file: its version, its size limit and its transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opverify.errors import OpverifyError

SCHEMA_VERSION = 3
"""schema/N.sql takes a store from version N - 1 to version N."""
FILE_NAME = "runs.sqlite3"
_PAGE_BYTES = 4096
# Room that only `reserve=True` may use, so that a full store can still end and delete runs.
_RESERVE_PAGES = 64
_JOURNAL_BYTES = 4 << 20
_LOCK_WAIT_SECONDS = 30


class StoreError(OpverifyError):
    """The run store is full or cannot be used."""

    code = "store_error"


def _schema_statements(version: int) -> Iterator[str]:
    """One by one, because `executescript` would commit the transaction around them."""
    statement = ""
    for line in (Path(__file__).parent / "schema" / f"{version}.sql").read_text().splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


class Database:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.path = folder / FILE_NAME
        self._max_bytes = max_bytes
        self._write_lock, self._read_lock = threading.Lock(), threading.Lock()
        with self._as_store_errors():
            # Cases may hold private weights.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Two connections, so that the dashboard can read while a large result is written.
            self._writer, self._reader = self._connect(), self._connect()
            self._check_version()
            self._writer.execute("PRAGMA auto_vacuum = INCREMENTAL")
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._writer.execute("PRAGMA synchronous = NORMAL")
            self._writer.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
            self._writer.execute("PRAGMA foreign_keys = ON")
        if self._check_version() < SCHEMA_VERSION:
            self._migrate()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._read_lock, self._as_store_errors():
            yield self._reader

    @contextmanager
    def writing(self, reserve: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        with self._write_lock, self._as_store_errors():
            self._writer.execute(f"PRAGMA max_page_count = {self._page_limit(reserve)}")
            self._writer.execute("BEGIN IMMEDIATE")
            with self._writer:
                yield self._writer

    def shrink(self) -> None:
        """Gives free pages back to the file system."""
        with self._write_lock, self._as_store_errors():
            self._writer.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._writer.close()
            self._reader.close()

    def _page_limit(self, reserve: bool) -> int:
        pages = self._max_bytes // _PAGE_BYTES
        if not reserve:
            return max(pages - _RESERVE_PAGES, 1)
        # The limit may have been lowered below the size that the file already has.
        pages_in_use: int = self._writer.execute("PRAGMA page_count").fetchone()[0]
        return max(pages, pages_in_use + 1)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.row_factory = sqlite3.Row
        return connection

    def _check_version(self) -> int:
        version: int = self._writer.execute("PRAGMA user_version").fetchone()[0]
        if version > SCHEMA_VERSION:
            raise StoreError(f"{self.path} has schema version {version}, from a newer opverify; upgrade to open it")
        return version

    def _migrate(self) -> None:
        """In one transaction, so that a store is never left between two versions."""
        with self.writing(reserve=True) as connection:
            # Another process may have got here first.
            for version in range(self._check_version() + 1, SCHEMA_VERSION + 1):
                for statement in _schema_statements(version):
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {version}")

    @contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as problem:
            if getattr(problem, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise StoreError(
                    f"the disk is full, or the run store has reached its limit of {self._max_bytes:,} bytes "
                    "(max_disk); free some space, delete runs or raise the limit"
                ) from None
            raise StoreError(f"the run store in {self.path.parent} cannot be used: {problem}") from None
