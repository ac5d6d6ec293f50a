"""What a saved model holds, as a manifest and arrays."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from kg_neo4j.completion import archive, reasons
from kg_neo4j.completion.calibration import Calibration
from kg_neo4j.completion.fitted import Embedded, Fitted, Predictions
from kg_neo4j.completion.ranker import Ranker
from kg_neo4j.graph.graph import Graph
from kg_neo4j.learn.embedding import Embedding
from kg_neo4j.learn.recipe import Recipe
from kg_neo4j.learn.table import Table
from kg_neo4j.settings import Training


def save(model: Embedded, folder: Path) -> None:
    graph = model.graph
    arrays: dict[str, Any] = {
        "graph.triples": graph.triples,
        "graph.identity": graph.identity.view(np.int64),
        "graph.kind": graph.kind,
    }
    arrays |= {f"embedding.{name}": table.weights for name, table in model.embedding.tables.items()}
    manifest = {
        "types": graph.types,
        "kinds": graph.kinds,
        "training": asdict(model.training),
        "recipe": asdict(model.recipe),
        "changed": model.changed,
    }
    if isinstance(model, Fitted):
        for name in ("ranker", "calibration", "predictions"):
            arrays |= {f"{name}.{key}": value for key, value in vars(getattr(model, name)).items()}
        arrays["reliability"] = model.reliability
        manifest |= {
            "pinned": model.pinned,
            "apart": model.apart,
            "came_true": model.came_true,
            "features": model.features,
            "quality": model.quality.to_dict("list"),
        }
    archive.write(folder, manifest, arrays)


def load(folder: Path) -> Fitted:
    return archive.read(folder, _fitted)


def load_embedded(folder: Path) -> Embedded:
    return archive.read(folder, _embedded)


def _embedded(manifest: dict[str, Any], arrays: dict[str, torch.Tensor]) -> Embedded:
    graph = Graph(
        triples=arrays["graph.triples"].numpy(),
        types=tuple(manifest["types"]),
        identity=arrays["graph.identity"].numpy().view(np.uint64),
        kind=arrays["graph.kind"].numpy(),
        kinds=tuple(map(tuple, manifest["kinds"])),
    )
    recipe, prefix = (
        Recipe(**manifest["recipe"] | {"shapes": tuple(manifest["recipe"].get("shapes", ()))}),
        "embedding.",
    )
    tables = {name.removeprefix(prefix): Table(array) for name, array in arrays.items() if name.startswith(prefix)}
    embedding = Embedding(recipe.build(), inverses=recipe.inverses, **tables)
    return Embedded(graph, Training(**manifest["training"]), recipe, embedding, changed=manifest.get("changed", 0))


def _fitted(manifest: dict[str, Any], arrays: dict[str, torch.Tensor]) -> Fitted:
    def group(name: str, kind: Any) -> dict[str, Any]:
        return {field.name: arrays[f"{name}.{field.name}"].numpy() for field in fields(kind)}

    arrays.setdefault("predictions.reasons", torch.empty(0, reasons.WIDTH, dtype=torch.int32))  # Format 1 has none.
    return Fitted(
        **vars(_embedded(manifest, arrays)),
        features=manifest["features"],
        ranker=Ranker(arrays["ranker.scaling"], arrays["ranker.weights"]),
        calibration=Calibration(**group("calibration", Calibration)),
        predictions=Predictions(**group("predictions", Predictions)),
        quality=pd.DataFrame(manifest["quality"], pd.Index(manifest["types"], name="type")),
        reliability=arrays.get("reliability", torch.empty(0, 4)).numpy(),
        apart=manifest.get("apart", False),
        came_true=manifest.get("came_true", 0),
        pinned=manifest["pinned"],
    )
