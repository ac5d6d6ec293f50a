"""Turn the nodes that answer a query into its distinct rows."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from kg_neo4j.store.database import Transaction


class Row(NamedTuple):
    id: int
    key: Hashable
    """Equal for two rows that Cypher's DISTINCT would merge."""
    name: str
    properties: dict[str, Any]
    labels: list[str]
    element_id: str


def read_rows(transaction: Transaction, ids: list[int], columns: Mapping[str, str | None], first: int) -> Iterator[Row]:
    """The rows of `ids`, in order. They are fetched as they are needed, `first` at first."""
    whole, start, size = None in columns.values(), 0, max(first, 1)
    while start < len(ids):
        found = transaction.value(
            "UNWIND $ids AS id MATCH (n) WHERE id(n) = id RETURN collect([id, [key IN $keys | n[key]], "
            f"{'properties(n)' if whole else '{}'}, labels(n), elementId(n)])",
            ids=ids[start : start + size],
            keys=list(columns.values()),
        )
        for id, values, properties, labels, element_id in found:
            for (column, key), value in zip(columns.items(), values, strict=True):
                if key is not None:
                    properties[key if column.endswith("." + key) else column] = value
            each = {
                column: ("node", id) if key is None else _frozen(value)
                for (column, key), value in zip(columns.items(), values, strict=True)
            }
            shown = [properties.get(key) for key in ("name", "title", "id")] + list(properties.values()) + [element_id]
            name = next(str(each) for each in shown if each is not None) if whole else ", ".join(map(str, values))
            yield Row(id, frozenset(each.items()), name[:200], properties, labels, element_id)
        start, size = start + size, min(4 * size, 10_000)


def _frozen(value: Any) -> Hashable:
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    return ("boolean", value) if isinstance(value, bool) else "NaN" * 2 if value != value else value
