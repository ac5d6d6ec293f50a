"""What a run will take, from the graph's counts. The rates are fitted to the runs in docs/benchmarks.md."""

from kg_neo4j.datasets.holdout import SHARE_RANGE, count_folds
from kg_neo4j.errors import InputError
from kg_neo4j.runtime import machine

GB = 1e9
START = 0.15 * GB
TORCH = 0.75 * GB
"""With numba, and the tables of path rules."""
READ_AN_EDGE = 60
READ_A_NODE = 150
FIT_AN_EDGE = 130
FIT_A_NODE = 150
FIT_A_TYPE = 20_000
A_CANDIDATE = 880
MOST_CANDIDATES = 1_500_000
A_PROPERTY = 0.08
"""The share that each used property adds to a candidate's memory, and to the time."""
MEASURED_SIZE = 16e6
MEASURED_SECONDS = 640
"""Size is the edges and three times the nodes. A smaller graph gets more work for each, and a larger one the same."""
SECONDS_A_TYPE = 0.12
SECONDS_ANYWAY = 12


def check_reading(nodes: int, edges: int) -> None:
    """Raise if not even the pull fits."""
    _require(START + READ_AN_EDGE * edges + READ_A_NODE * nodes, "Reading", nodes, edges)


def announce_fit(nodes: int, edges: int, types: int, dim: int, properties: int, workers: int) -> str:
    """A line on the time and memory that a full fit will take. Raises if this process may not have that much."""
    tables = 4 * dim * nodes * (2 if workers == 1 else 1 + 2 / workers)
    folds = count_folds(SHARE_RANGE[1] * edges, properties > 0)
    effort = 1 + A_PROPERTY * properties
    candidates = effort * A_CANDIDATE * min(folds * (2 * edges + 13 * nodes), MOST_CANDIDATES)
    graph = FIT_AN_EDGE * edges + FIT_A_NODE * nodes + FIT_A_TYPE * types
    memory = START + TORCH + graph + tables + candidates
    _require(memory, "Learning from", nodes, edges)
    size = (edges + 3 * nodes) / MEASURED_SIZE
    work = MEASURED_SECONDS * max(size, size**0.8) * (2 / machine.cores() / workers) ** 0.7
    seconds = effort * (SECONDS_ANYWAY + SECONDS_A_TYPE * types + work)
    took = f"{seconds / 60:,.0f} min" if seconds > 90 else f"{round(seconds, -1):.0f} s"
    return f"Fitting {nodes:,} nodes and {edges:,} edges: about {took}, in {memory / GB:.1f} GB"


def _require(memory: float, doing: str, nodes: int, edges: int) -> None:
    if memory > (limit := machine.memory()):
        raise InputError(
            f"{doing} {nodes:,} nodes and {edges:,} edges needs about {memory / GB:.1f} GB, and this process may use "
            f"{limit / GB:.1f} GB.\nGive it more, or leave the largest parts unread with --exclude-type, "
            "--exclude-label or --source-query."
        )
