"""A saved model: a folder with `model.json` and the safetensors file that it names. It holds no pickle.

Saving writes the arrays under a new name and then replaces `model.json` in one step, so the folder always holds one
whole model. docs/saved-models.md describes the format.
"""

import hashlib
import json
import os
import secrets
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from kg_neo4j.completion.calibration import Calibration
from kg_neo4j.completion.fitted import Fitted, Predictions
from kg_neo4j.completion.ranker import Ranker
from kg_neo4j.errors import ModelError
from kg_neo4j.graph.graph import Graph
from kg_neo4j.learn.embedding import Embedding
from kg_neo4j.learn.recipe import Recipe
from kg_neo4j.learn.table import Table
from kg_neo4j.settings import Training

FORMAT = 1
MANIFEST = "model.json"


def exists(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def check_writable(folder: Path) -> None:
    """Raise before training if the result could not be saved."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "lock").touch()
    except OSError as error:
        raise _unwritable(folder, error) from None


def save(fitted: Fitted, folder: Path) -> None:
    graph = fitted.graph
    arrays = {
        "graph.triples": graph.triples,
        "graph.identity": graph.identity.view(np.int64),
        "graph.kind": graph.kind,
        "embedding.nodes": fitted.embedding.nodes.weights,
        "embedding.relations": fitted.embedding.relations.weights,
    }
    for name in ("ranker", "calibration", "predictions"):
        arrays |= {f"{name}.{key}": value for key, value in vars(getattr(fitted, name)).items()}
    manifest = {
        "types": graph.types,
        "kinds": graph.kinds,
        "training": asdict(fitted.training),
        "recipe": asdict(fitted.recipe),
        "pinned": fitted.pinned,
        "features": fitted.features,
        "quality": fitted.quality.to_dict("list"),
    }
    check_writable(folder)
    file, draft = folder / f"arrays-{secrets.token_hex(6)}.safetensors", folder / f"{MANIFEST}.new"
    try:
        with FileLock(folder / "lock"):
            try:
                save_file({name: torch.as_tensor(array).cpu().contiguous() for name, array in arrays.items()}, file)
                manifest |= {"format": FORMAT, "arrays": file.name}
                draft.write_text(json.dumps(manifest | {"sha256": _checksum(manifest, file)}, indent=1), "utf-8")
                for path in (file, draft):
                    with path.open("r+b") as stream:
                        os.fsync(stream.fileno())
            except BaseException:
                file.unlink(missing_ok=True)
                raise
            draft.replace(folder / MANIFEST)
            for old in set(folder.glob("arrays-*.safetensors")) - {file}:
                with suppress(PermissionError):  # Windows keeps a file that another process has mapped.
                    old.unlink()
    except (OSError, SafetensorError) as error:
        raise _unwritable(folder, error) from None


def load(folder: Path) -> Fitted:
    """Open a saved model on the CPU, with its arrays mapped from the file."""
    if not exists(folder):
        raise ModelError(f"There is no saved model in {folder}. Run `kg-neo4j train`, or name its --model-dir.")
    try:
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        if manifest["format"] > FORMAT:
            raise ModelError(
                f"The model in {folder} was saved by a newer kg-neo4j (format {manifest['format']}). "
                "Upgrade kg-neo4j, or replace the model with --retrain."
            )
        file = folder / Path(manifest["arrays"]).name
        if manifest.pop("sha256") != _checksum(manifest, file):
            raise ValueError("wrong checksum")
        return _assemble(manifest, load_file(file))
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ModelError(f"The model in {folder} is damaged ({reason}). Replace it with --retrain.") from None


def _assemble(manifest: dict[str, Any], arrays: dict[str, torch.Tensor]) -> Fitted:
    def group(name: str, kind: Any) -> dict[str, Any]:
        return {field.name: arrays[f"{name}.{field.name}"].numpy() for field in fields(kind)}

    graph = Graph(
        triples=arrays["graph.triples"].numpy(),
        types=tuple(manifest["types"]),
        identity=arrays["graph.identity"].numpy().view(np.uint64),
        kind=arrays["graph.kind"].numpy(),
        kinds=tuple(map(tuple, manifest["kinds"])),
    )
    recipe = Recipe(**manifest["recipe"])
    tables = Table(arrays["embedding.nodes"]), Table(arrays["embedding.relations"])
    return Fitted(
        graph,
        Training(**manifest["training"]),
        recipe,
        Embedding(recipe.build(), *tables, recipe.inverses),
        manifest["features"],
        Ranker(arrays["ranker.scaling"], arrays["ranker.weights"]),
        Calibration(**group("calibration", Calibration)),
        Predictions(**group("predictions", Predictions)),
        pd.DataFrame(manifest["quality"], pd.Index(graph.types, name="type")),
        manifest["pinned"],
    )


def _checksum(manifest: dict[str, Any], file: Path) -> str:
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256")
    digest.update(json.dumps(manifest, sort_keys=True).encode())
    return digest.hexdigest()


def _unwritable(folder: Path, error: Exception) -> ModelError:
    reason = getattr(error, "strerror", None) or error
    return ModelError(f"Cannot save the model in {folder} ({reason}). Fix that, or name another --model-dir.")
