"""TransH (Wang et al., AAAI 2014): TransE on a hyperplane of the relation's own, -‖P h + r - P t‖."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from kg_neo4j.models.base import Model, register
from kg_neo4j.models.comparators import NegativeL2


@register("transh")
class TransH(Model):
    """A relation's row is its translation, then the normal of its hyperplane."""

    distance = True
    usual_dim = 256
    penalty = 0.11

    def start_relations(self, noise: Tensor) -> Tensor:
        return torch.cat([noise, normalize(noise.roll(1, 0), dim=-1)], -1)

    def _normal(self, relation: Tensor) -> Tensor:
        return normalize(relation[..., self.dim :], dim=-1)

    def project(self, nodes: Tensor, relation: Tensor) -> Tensor:
        normal = self._normal(relation)
        return nodes - (nodes * normal).sum(-1, keepdim=True) * normal

    def against(self, vectors: Tensor, pool: Tensor, relation: Tensor, dtype: torch.dtype) -> Tensor:
        if self.needs_groups:
            return super().against(vectors, pool, relation, dtype)
        return NegativeL2.apply(vectors, pool, self._normal(relation), dtype)

    @property
    def needs_groups(self) -> bool:
        return self.norm == 1

    def follow(self, source: Tensor, relation: Tensor) -> Tensor:
        return source + self.project(relation[..., : self.dim], relation)

    def invert(self, relation: Tensor) -> Tensor:
        return torch.cat([-relation[..., : self.dim], relation[..., self.dim :]], -1)
