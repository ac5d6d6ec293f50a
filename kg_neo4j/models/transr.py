"""TransR (Lin et al., AAAI 2015): TransE in a space of the relation's own, -‖M h + r - M t‖."""

import torch
from torch import Tensor

from kg_neo4j.models.base import Model, register

STIFFNESS = 0.03


@register("transr")
class TransR(Model):
    """A relation's row is its translation, then a matrix D. M is I + `STIFFNESS` * D, so it starts as TransE."""

    distance = True
    usual_dim = 64
    penalty = 0.1

    def start_relations(self, noise: Tensor) -> Tensor:
        return torch.cat([noise, noise.new_zeros(len(noise), self.dim**2)], -1)

    def project(self, nodes: Tensor, relation: Tensor) -> Tensor:
        matrix = relation[:, 0, self.dim :].unflatten(-1, (self.dim, self.dim))
        return torch.baddbmm(nodes, nodes, matrix.mT, alpha=STIFFNESS)

    def follow(self, source: Tensor, relation: Tensor) -> Tensor:
        return source + relation[..., : self.dim]

    def invert(self, relation: Tensor) -> Tensor:
        return torch.cat([-relation[..., : self.dim], relation[..., self.dim :]], -1)
