"""One database on the caller's driver: every statement goes through `Database.read` or `Database.write`."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import neo4j
from neo4j import exceptions

from kg_neo4j.errors import DatabaseError, InputError, KgError
from kg_neo4j.settings import Connection

OLDEST = (5, 26)
BATCH = 10_000
T = TypeVar("T")


def batches(items: list[T], size: int = BATCH) -> Iterator[list[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def quote(name: str) -> str:
    """A label, type or key as Cypher. Cypher expands \\uXXXX inside backticks, so backslashes are escaped too."""
    return "`" + name.replace("\\", "\\u005C").replace("`", "``") + "`"


def open_driver(connection: Connection) -> neo4j.Driver:
    auth = None if connection.password is None else (connection.username, connection.password)
    try:
        return neo4j.GraphDatabase.driver(connection.uri, auth=auth, connection_timeout=10)
    except (exceptions.ConfigurationError, ValueError):
        raise InputError(
            "NEO4J_URI is not a Neo4j address. It looks like neo4j+s://HOST or bolt://HOST:7687."
        ) from None


def check_version(version: str) -> None:
    """Refuse a server that is too old. Aura calls itself `5.27-aura`, and versions after 5.26 are years."""
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
        raise DatabaseError(f"This server is Neo4j {version}. Upgrade it: kg-neo4j needs 5.26 or later.")


class Transaction:
    """Runs statements in one transaction, within which a node's id cannot pass to another node."""

    def __init__(self, transaction: neo4j.ManagedTransaction | neo4j.Transaction) -> None:
        self._transaction = transaction

    def rows(self, statement: str, /, **parameters: Any) -> list[neo4j.Record]:
        return list(self._transaction.run("CYPHER 5 " + statement, parameters))

    def value(self, statement: str, /, **parameters: Any) -> Any:
        return self.rows(statement, **parameters)[0][0]


class Database:
    """Checks up front that the server answers, accepts the user and is new enough. Never closes the driver."""

    def __init__(self, driver: neo4j.Driver, name: str | None = None) -> None:
        self._driver, self.name = driver, name or ""
        self._bookmarks = driver.execute_query_bookmark_manager
        # Plain `run` does not retry, so a wrong address fails at once. Old servers do not know `CYPHER 5`.
        with self._session(neo4j.READ_ACCESS, quiet=False) as session:
            components = session.run("CALL dbms.components() YIELD name, versions").values()
            check_version(dict(map(tuple, components))["Neo4j Kernel"][0])
            self.id, self.name = session.run("CALL db.info() YIELD id, name").values()[0]

    def read(self, work: Callable[[Transaction], T]) -> T:
        with self._session(neo4j.READ_ACCESS) as session:
            return session.execute_read(lambda transaction: work(Transaction(transaction)))

    def rows(self, statement: str, /, **parameters: Any) -> list[neo4j.Record]:
        return self.read(lambda transaction: transaction.rows(statement, **parameters))

    def write(self, work: Callable[[Transaction], T]) -> T:
        """The one way to change the database. The driver may run `work` again after a transient failure."""
        with self._session(neo4j.WRITE_ACCESS) as session:
            return session.execute_write(lambda transaction: work(Transaction(transaction)))

    def rehearse(self, work: Callable[[Transaction], object]) -> None:
        """Run a write and roll it back, to learn early whether it would be refused."""
        with self._session(neo4j.WRITE_ACCESS) as session, session.begin_transaction() as transaction:
            work(Transaction(transaction))
            transaction.rollback()

    @contextmanager
    def _session(self, access: str, quiet: bool = True) -> Iterator[neo4j.Session]:
        try:
            with self._driver.session(
                database=self.name or None,
                default_access_mode=access,
                bookmark_manager=self._bookmarks,
                # `id()` is deprecated, and the driver would log that for every statement.
                notifications_min_severity=neo4j.NotificationMinimumSeverity.OFF if quiet else None,
            ) as session:
                yield session
        except (exceptions.Neo4jError, exceptions.DriverError) as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> KgError:
        code = getattr(error, "code", None) or ""
        said = (getattr(error, "message", None) or str(error)).strip().partition("\n")[0].rstrip(".:")[:240]
        if isinstance(error, exceptions.AuthError) or code.endswith("AuthenticationRateLimit"):
            return InputError("Neo4j refused the user name or password. Check NEO4J_USERNAME and NEO4J_PASSWORD.")
        if code.endswith("DatabaseNotFound"):
            return InputError(f"This server has no database {self.name!r}. Check NEO4J_DATABASE.")
        if re.search("Forbidden|ReadOnly|AccessMode", code) or isinstance(error, exceptions.WriteServiceUnavailable):
            return DatabaseError(
                f"Neo4j does not allow this ({said}).\nConnect as a user who may write, or use --dry-run."
            )
        if isinstance(error, exceptions.DriverError):
            return DatabaseError(f"Cannot reach Neo4j ({said}).\nCheck NEO4J_URI, and that the server is running.")
        return DatabaseError(f"Neo4j refused a statement ({said}).\nFix that cause, then run this again.")
