"""What a run will take, from the graph's counts. The rates are those in docs/scale.md, on two cores."""

from kg_neo4j import machine
from kg_neo4j.errors import InputError

GB = 1e9
START = 0.15 * GB
READ_AN_EDGE, READ_A_NODE = 60, 250
TORCH = 0.45 * GB
FIT_AN_EDGE, FIT_A_NODE = 170, 500
A_CANDIDATE, MOST_CANDIDATES = 700, 2_000_000
SECONDS_AN_EDGE, SECONDS_A_NODE, SECONDS_A_TYPE, SECONDS_ANYWAY = 5e-5, 3e-4, 0.05, 20


def check_reading(nodes: int, edges: int) -> None:
    """Raise if not even the pull fits."""
    _require(START + READ_AN_EDGE * edges + READ_A_NODE * nodes, "Reading", nodes, edges)


def announce_fit(nodes: int, edges: int, types: int, dim: int, workers: int, budget: float | None) -> str:
    """A line on the time and memory that a full fit will take. Raises if this process may not have that much."""
    tables = 4 * dim * nodes * (2 if workers == 1 else 1 + 2 / workers)
    candidates = A_CANDIDATE * min(2 * edges + 10 * nodes, MOST_CANDIDATES)
    memory = START + TORCH + FIT_AN_EDGE * edges + FIT_A_NODE * nodes + tables + candidates
    _require(memory, "Learning from", nodes, edges)
    work = SECONDS_AN_EDGE * edges + SECONDS_A_NODE * nodes + SECONDS_A_TYPE * types
    seconds = SECONDS_ANYWAY + work * (2 / machine.cores() / workers) ** 0.7
    took = f"{seconds / 60:,.0f} min" if seconds > 90 else f"{round(seconds, -1):.0f} s"
    return (
        f"Fitting {nodes:,} nodes and {edges:,} edges: {'at most' if budget else 'about'} {took}, "
        f"in {memory / GB:.1f} GB"
    )


def _require(memory: float, doing: str, nodes: int, edges: int) -> None:
    if memory > (limit := machine.memory()):
        raise InputError(
            f"{doing} {nodes:,} nodes and {edges:,} edges needs about {memory / GB:.1f} GB, and this process may use "
            f"{limit / GB:.1f} GB.\nGive it more, or leave the largest parts unread with --exclude-type, "
            "--exclude-label or --source-query. `--dim 32` saves some too."
        )
