"""A job's finished chunks, kept in a folder beside its output until that is whole.

SQLite makes each record all or nothing whenever the process is killed, and its lock keeps a second run out.
"""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ncg_sdk.folders import UNFINISHED
from ncg_sdk.names import listing
from ncg_sdk.scoring.errors import OutputError
from ncg_sdk.scoring.formats import Format
from ncg_sdk.scoring.inputs import file_stamp
from ncg_sdk.scoring.scorer import Scored

_SETUP = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS chunks (number INTEGER PRIMARY KEY, stamp TEXT, rows INT, failed INT, encoded BLOB);
"""


class Journal:
    def __init__(self, database: sqlite3.Connection, folder: Path, output: Path, overwrite: bool) -> None:
        self._database, self._folder, self._output, self._overwrite = database, folder, output, overwrite
        self.published = False

    def check_output(self) -> None:
        """A file of ours is there if a run was killed between publishing it and removing the journal."""
        if self._output.is_dir():
            raise OutputError(f"{self._output} is a folder. Name a file for the results.")
        if self._output.exists() and not self._overwrite and file_stamp(self._output) not in self._drafts():
            raise OutputError(f"{self._output} exists. Name another file, or use --overwrite to replace it.")

    def begin(self, identity: Mapping[str, object]) -> None:
        """Take up the earlier run's work if it had the same `identity`, whose keys name its parts for a message."""
        earlier = self._fact("identity") if self.totals()[0] else None
        if changed := earlier and [name for name, value in identity.items() if earlier.get(name) != value]:
            self.refuse_or_forget(f"{listing(changed)} changed")
        self._set_fact("identity", identity)

    def refuse_or_forget(self, reason: str) -> None:
        if not self._overwrite:
            raise OutputError(
                f"Cannot resume the unfinished job in {self._folder}: {reason}. "
                "Put things back as they were, or use --overwrite to start again."
            )
        self._database.execute("DELETE FROM chunks")

    def stamps(self) -> Iterator[tuple[int, str]]:
        """The number and stamp of each finished chunk, in order."""
        return self._database.execute("SELECT number, stamp FROM chunks ORDER BY number")

    def totals(self) -> tuple[int, int]:
        """How many rows are finished, and how many of those failed."""
        rows, failed = self._database.execute("SELECT total(rows), total(failed) FROM chunks").fetchone()
        return int(rows), int(failed)

    def record(self, scored: Scored) -> None:
        self._database.execute("INSERT OR REPLACE INTO chunks VALUES (?, ?, ?, ?, ?)", scored)

    def publish(self, format: Format) -> None:
        """The output appears whole or not at all."""
        draft = self._folder / "draft"
        try:
            with draft.open("wb") as file:
                parts = self._database.execute("SELECT encoded FROM chunks ORDER BY number")
                format.join((part for (part,) in parts), file)
                file.flush()
                os.fsync(file.fileno())
            self.check_output()
            self._set_fact("drafts", [*self._drafts(), file_stamp(draft)])
            draft.replace(self._output)
        except OSError as error:
            raise _cannot_write(self._output, error.strerror or error) from None
        finally:
            draft.unlink(missing_ok=True)
        self.published = True

    def _drafts(self) -> list[str]:
        """The stamps of the files that were about to be published."""
        return self._fact("drafts") or []

    def _fact(self, name: str) -> Any:
        found = self._database.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return found and json.loads(found[0])

    def _set_fact(self, name: str, value: object) -> None:
        self._database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])


@contextmanager
def open_journal(output: Path, overwrite: bool) -> Iterator[Journal]:
    """The journal is removed once the output is published, or if the run ends with nothing in it."""
    folder = output.with_name(output.name + UNFINISHED)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"Cannot write {output}: {error.strerror}. Name a file in a folder that you can write."
        ) from None
    spent = False
    try:
        with closing(sqlite3.connect(folder / "journal.sqlite", timeout=0.2, isolation_level=None)) as database:
            database.executescript(_SETUP)
            journal = Journal(database, folder, output, overwrite)
            try:
                journal.check_output()
                yield journal
            finally:
                spent = journal.published or not journal.totals()[0]
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise OutputError(f"Another run is writing {output}. Wait for it, or name another file.") from None
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise OutputError(
                f"The unfinished job in {folder} is damaged. Delete that folder to start again."
            ) from None
        raise _cannot_write(output, error) from None
    finally:
        if spent:
            shutil.rmtree(folder, ignore_errors=True)


def _cannot_write(output: Path, cause: object) -> OutputError:
    return OutputError(f"Cannot write {output}: {cause}. Check the disk's free space; the same command then resumes.")
