"""A Neo4j on this machine that needs no Docker, Java or Maven."""

from kg_neo4j.store.local.jars import VERSIONS
from kg_neo4j.store.local.server import LocalServer

__all__ = ["VERSIONS", "LocalServer"]
