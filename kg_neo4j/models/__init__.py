"""Embedding models. Importing a model's file registers it."""

from kg_neo4j.models import complex, distmult, gqe, query2box, rotate, transe, transh, transr
from kg_neo4j.models.base import MODELS, Model, register

__all__ = [
    "MODELS",
    "Model",
    "complex",
    "distmult",
    "gqe",
    "query2box",
    "register",
    "rotate",
    "transe",
    "transh",
    "transr",
]
