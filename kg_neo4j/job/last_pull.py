"""Keep the last pull beside the models, so that a question to an unchanged database does not read it again."""

import json
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from kg_neo4j.disk import replacing
from kg_neo4j.graph.graph import Graph
from kg_neo4j.store.nodes import Reading
from kg_neo4j.store.pull import Snapshot

NAME = "last-pull.safetensors"
FROM_EDGES = 50_000
"""A smaller graph is read in a blink."""
ARRAYS = ("triples", "identity", "kind", "accepted")


def recall_or(pull: Callable[[], Snapshot], folder: Path, state: object) -> Snapshot:
    """`state` is taken before the pull, and stands for all that it depends on. The file can be deleted at any time."""
    file, key = folder / NAME, json.dumps([version("kg-neo4j"), state])
    with suppress(OSError, SafetensorError, KeyError), safe_open(file, "numpy") as opened:
        if (notes := opened.metadata())["key"] == key:
            types, kinds, reading = json.loads(notes["names"])
            arrays = {name: opened.get_tensor(name) for name in ARRAYS}
            graph = Graph(types=tuple(types), kinds=tuple(map(tuple, kinds)), **arrays)
            if graph.digest == notes["digest"]:
                return Snapshot(graph, opened.get_tensor("ids"), opened.get_tensor("checks"), Reading(**reading))
    graph = (snapshot := pull()).graph
    if len(graph.triples) >= FROM_EDGES:
        arrays = {name: getattr(graph, name) for name in ARRAYS} | {"ids": snapshot.ids, "checks": snapshot.checks}
        names = json.dumps([graph.types, graph.kinds, vars(snapshot.reading)])
        with suppress(OSError, SafetensorError):  # The models' folder may be read-only.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(folder / "lock", timeout=0), replacing(file) as draft:
                notes = {"key": key, "names": names, "digest": graph.digest}
                save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, draft, notes)
    return snapshot
