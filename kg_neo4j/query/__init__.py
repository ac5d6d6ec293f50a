"""Queries as trees. A triple's question is `Follow(Anchor(head), relation)`."""

from kg_neo4j.query.tree import Anchor, Follow, Query

__all__ = ["Anchor", "Follow", "Query"]
