"""RotatE (Sun et al., ICLR 2019): the score is -‖h ∘ r - t‖, where r rotates each complex number."""

import torch
from torch import Tensor

from kg_neo4j.models.base import Model, register
from kg_neo4j.models.complex import multiply

RADIANS = 4.0


@register("rotate")
class RotatE(Model):
    """A relation's row holds its angles, in units of `RADIANS`."""

    distance = True
    parts = 2
    penalty = 0.12

    def start_relations(self, noise: Tensor) -> Tensor:
        return noise[:, : self.dim // 2].clone()

    def follow(self, source: Tensor, relation: Tensor) -> Tensor:
        angles = relation * RADIANS
        return multiply(source, torch.cat([angles.cos(), angles.sin()], -1))

    def invert(self, relation: Tensor) -> Tensor:
        return -relation
