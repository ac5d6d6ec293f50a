"""Embed texts with a sentence-transformers model. The vectors are cached, so only new texts cost time."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
lazy from sentence_transformers import SentenceTransformer
lazy from transformers.utils.logging import disable_progress_bar

from kg_neo4j.errors import InputError, require_extra
from kg_neo4j.properties.columns import DENSE, Column
from kg_neo4j.runtime.disk import replacing
from kg_neo4j.runtime.progress import Progress, silent

MOST_TOKENS = 128
AT_ONCE = 1_024


@dataclass(frozen=True)
class TextModel:
    name: str
    """On the Hugging Face hub, or a folder."""
    cache_folder: Path | None = None

    def __post_init__(self) -> None:
        require_extra("text")

    def embed(self, column: Column, progress: Progress = silent) -> Column:
        hashes, firsts, rows = np.unique(column.hashes().view(np.int64), return_index=True, return_inverse=True)
        file = self.cache_folder and self.cache_folder / f"text-{_short(self.name)}-{_short(column.key)}.safetensors"
        known: dict[str, Any] = {"hashes": hashes[:0], "vectors": []}
        if file:
            with suppress(OSError, SafetensorError):
                known = load_file(file)
        places = pd.Index(known["hashes"]).get_indexer(hashes)
        new = np.flatnonzero(places < 0)
        texts = sorted(
            zip(column.values.take(firsts[new]).to_pylist(), new, strict=True), key=lambda each: len(each[0])
        )

        parts = [known["vectors"]] if len(known["hashes"]) else []
        for start in range(0, len(texts), AT_ONCE):
            progress(f"Embedding {column.key}", start / len(texts))
            some = [text for text, _ in texts[start : start + AT_ONCE]]
            parts.append(_load(self.name).encode(some, batch_size=64, show_progress_bar=False).astype(np.float16))
        places[[row for _, row in texts]] = len(known["hashes"]) + np.arange(len(texts))
        vectors = np.concatenate(parts)[places]
        if file and len(new):
            with suppress(OSError, SafetensorError):  # A folder that may only be read still serves.
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with replacing(file) as draft:
                    save_file({"hashes": hashes, "vectors": vectors}, draft)
        return replace(column, shape=DENSE, values=vectors[rows].astype(np.float32))


def _short(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:12]


@cache
def _load(name: str) -> Any:
    disable_progress_bar()
    try:
        model = SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the text model {name!r} ({str(error).splitlines()[0][:120]}).\n"
            "Name one on the Hugging Face hub, such as sentence-transformers/all-MiniLM-L6-v2, or a folder."
        ) from None
    model.max_seq_length = min(model.max_seq_length or MOST_TOKENS, MOST_TOKENS)
    return model
