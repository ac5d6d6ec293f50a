"""What a model is: a way to turn a query into a vector, and a comparator of that vector with candidate nodes."""

from collections.abc import Callable
from typing import ClassVar, TypeVar

from torch import Tensor

from kg_neo4j.errors import InputError
from kg_neo4j.models.comparators import Comparator, Distance, Dot

MODELS: dict[str, type["Model"]] = {}
M = TypeVar("M", bound=type["Model"])


def register(name: str) -> Callable[[M], M]:
    """Make a model available under `name`, wherever a model can be chosen."""

    def enrol(model: M) -> M:
        if name == "auto" or (name in MODELS and MODELS[name].__qualname__ != model.__qualname__):
            raise InputError(f"The model name {name!r} is taken. Register yours under another.")
        MODELS[name] = model
        return model

    return enrol


class Model:
    """Holds no parameters: the trainer passes rows in. Only `follow` has to be written.

    Rows may have any leading dimensions, which broadcast.
    """

    distance: ClassVar[bool] = False
    """Whether candidates are scored by their distance from the query, instead of their dot product with it."""
    parts: ClassVar[int] = 1
    """2 if a row holds the real parts of complex numbers, then their imaginary parts."""
    expresses: ClassVar[frozenset[str]] = frozenset()
    """The relation patterns that the score can represent."""
    max_dim: ClassVar[int] = 2048
    """The largest size that is chosen for it by default."""

    def __init__(self, dim: int, norm: int = 2) -> None:
        self.dim = dim
        self.compare: Comparator = Distance(norm, self.parts) if self.distance else Dot()

    def follow(self, source: Tensor, relation: Tensor) -> Tensor:
        """The query vector for the nodes that `relation` leads to from `source`."""
        raise NotImplementedError

    def project(self, nodes: Tensor, relation: Tensor) -> Tensor:
        """`nodes` (groups, n, dim) as `relation` (groups, 1, width) sees them, before they are followed or compared."""
        return nodes

    def invert(self, relation: Tensor) -> Tensor:
        """The row that follows `relation` backwards. Needed only without separate inverse embeddings."""
        raise InputError(f"{type(self).__name__} has no `invert` method, so it needs separate inverse embeddings.")

    def start_relations(self, noise: Tensor) -> Tensor:
        """The first rows of the relations, given small random ones of size `dim`. Sets their width."""
        return noise

    def penalty_gradient(self, rows: Tensor) -> Tensor:
        """The gradient of a third of the sum of cubed magnitudes: N3 (Lacroix et al., ICML 2018)."""
        if self.parts == 1:
            return rows.abs().mul_(rows)
        halves = rows.unflatten(-1, (2, -1))
        real, imaginary = halves.unbind(-2)
        return (halves * (real * real).addcmul_(imaginary, imaginary).sqrt_().unsqueeze(-2)).flatten(-2)

    @property
    def projects(self) -> bool:
        return type(self).project is not Model.project
