"""Real Neo4j servers for the tests: containers where a Docker engine runs, and the local server elsewhere."""

import os
import secrets
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from kg_neo4j.settings import Connection
from kg_neo4j.store.local import LocalServer
from kg_neo4j.store.local.jars import is_neo4j_5
from kg_neo4j.store.local.server import SETTINGS, SETTINGS_2026

# A test server lives for minutes and holds little, so Java's optimising compiler would cost more than it gains.
os.environ.setdefault(
    "JDK_JAVA_OPTIONS",
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -Xms512m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
)
KEEPING_PLANS = {"dbms.cypher.min_replan_interval": "1h", "server.memory.query_cache.per_db_cache_num_entries": "5000"}
"""Each test replaces the graph, and Neo4j would then plan every statement again."""


def docker_runs():
    import docker

    with suppress(docker.errors.DockerException):
        return docker.from_env(timeout=5).ping()
    return False


@contextmanager
def container(version):
    from testcontainers.community.neo4j import Neo4jContainer

    password = secrets.token_hex(16)
    server = Neo4jContainer(f"neo4j:{version}", password=password)
    for name, value in (SETTINGS | ({} if is_neo4j_5(version) else SETTINGS_2026)).items():
        if name.endswith(("usage_report.enabled", "fleet_manager.enabled", "fleet_discovery.enabled")):
            server.with_env("NEO4J_" + name.replace("_", "__").replace(".", "_"), value)
    with server:
        yield Connection(server.get_connection_url(), "neo4j", password)


@contextmanager
def local(folder, version=None):
    server = LocalServer(folder)
    try:
        yield server.start(version=version)
    finally:
        server.stop()


@contextmanager
def running(tmp_path_factory):
    """Yields a function from a version to its server's connection. Each starts when it is first asked for.

    If KG_NEO4J_TEST_SERVERS names a folder, the servers live there and keep running, which saves their start next time.
    """
    with ExitStack() as stack:

        @cache
        def connection_to(version):
            if kept := os.environ.get("KG_NEO4J_TEST_SERVERS"):
                worker = os.environ.get("PYTEST_XDIST_WORKER", "gw0")
                return LocalServer(Path(kept, worker, version)).start(version=version)
            server = container(version) if docker_runs() else local(tmp_path_factory.mktemp("neo4j"), version)
            return stack.enter_context(server)

        yield connection_to
