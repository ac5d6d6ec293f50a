"""TransE (Bordes et al., NeurIPS 2013): the score is -‖h + r - t‖."""

from torch import Tensor

from kg_neo4j.models.base import Model, register


@register("transe")
class TransE(Model):
    distance = True
    penalty = 0.11

    def follow(self, source: Tensor, relation: Tensor) -> Tensor:
        return source + relation

    def invert(self, relation: Tensor) -> Tensor:
        return -relation
