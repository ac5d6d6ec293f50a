"""DistMult (Yang et al., ICLR 2015): the score is ⟨h, r, t⟩, the same in both directions."""

from torch import Tensor

from kg_neo4j.models.base import Model, register


@register("distmult")
class DistMult(Model):
    def follow(self, source: Tensor, relation: Tensor) -> Tensor:
        return source * relation

    def invert(self, relation: Tensor) -> Tensor:
        return relation
