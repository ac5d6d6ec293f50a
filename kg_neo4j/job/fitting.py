"""A full fit, as one process or every worker of a team runs it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from kg_neo4j.completion.fitted import Fitted
from kg_neo4j.completion.pipeline import Completion
from kg_neo4j.graph.graph import Graph
from kg_neo4j.progress import Progress, silent
from kg_neo4j.settings import Training
from kg_neo4j.workers import Team


def fit(
    graph: Graph,
    training: Training,
    folder: Path,
    team: Team,
    progress: Progress = silent,
    timing: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> Fitted | None:
    """Only the leader gets the model."""
    with timing("fit"):
        completion = Completion(graph, training, progress, team, folder)
    with timing("predict"):
        if team.leads:
            return completion.predict()
        completion.share_predicting()
    return None
