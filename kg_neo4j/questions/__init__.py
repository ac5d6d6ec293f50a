"""Queries as trees. A triple's question is `Follow(Anchor(head), relation)`."""

from kg_neo4j.questions.tree import Anchor, And, Follow, Query

__all__ = ["Anchor", "And", "Follow", "Query"]
