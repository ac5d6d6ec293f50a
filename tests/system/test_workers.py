"""Two workers under the real torchrun."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kg_neo4j

TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
COMMAND_LINE = """
import os, runpy
from shortcuts import learn_less
from kg_neo4j.store.client import lease
from kg_neo4j.training import checkpoint
from kg_neo4j.training.trainer import Trainer

checkpoint.SECONDS = 0
lease.SECONDS = 5
learn_less(setattr, folds=1)
step = Trainer.step

def step_or_die(self, *arguments):
    assert len(self.embedding.nodes.weights) <= (self._shards._n_nodes + 1) / 2
    now = int(os.environ["TORCHELASTIC_RESTART_COUNT"]), int(os.environ["RANK"]), self.steps
    # A follower is lost first. Then the leader is, and leaves its lease behind.
    if os.environ["TORCHELASTIC_MAX_RESTARTS"] != "0" and now in [(0, 1, 60), (1, 0, 120)]:
        os._exit(9)
    return step(self, *arguments)

Trainer.step = step_or_die
runpy.run_module("kg_neo4j", run_name="__main__")
"""


def torchrun(*arguments):
    command = [sys.executable, *TORCHRUN, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, env=environment)
    assert done.returncode == 0, done.stderr
    return done


def test_workers_complete_the_graph_and_end_the_same_after_losses(loaded, connected, world, cypher, tmp_path):
    (tmp_path / "job.py").write_text(COMMAND_LINE)
    complete = [tmp_path / "job.py", "complete", "--yes", "--json", "--model-dir"]

    result = json.loads(torchrun(*complete, tmp_path / "unbroken").stdout)
    rows = cypher("MATCH (a)-[p {kgNeo4j: true}]->(b) RETURN a.id, substring(type(p), 10), b.id, p.confidence")
    true = [world.is_hidden(*row[:3]) for row in rows]
    assert len(rows) == result["written"]
    assert sum(true) > 0.7 * len(world.hidden)
    assert abs(np.mean(true) - np.mean([row[3] for row in rows])) < 0.2  # One fold is a small sample.
    assert cypher("MATCH (r:KgNeo4jRun) RETURN r.status") == [("done",)]
    assert kg_neo4j.complete(loaded, model_dir=tmp_path / "unbroken").fit == "reused"

    log = torchrun("--max-restarts=2", *complete, tmp_path / "broken").stderr
    assert log.count("Resuming from the checkpoint") >= 2
    unbroken, broken = (kg_neo4j.load_model(tmp_path / name) for name in ("unbroken", "broken"))
    np.testing.assert_array_equal(unbroken.embedding.nodes.weights, broken.embedding.nodes.weights)
    np.testing.assert_array_equal(unbroken.predictions.triples, broken.predictions.triples)
    assert not list(tmp_path.rglob("checkpoint-*"))


MEASURES = """
import json, sys, kg_neo4j
from kg_neo4j.evaluation import queries

queries.SAMPLED_A_SHAPE = 30
with kg_neo4j.team() as leads:
    if leads:
        boxes = kg_neo4j.evaluate_queries(sys.argv[1], engine="box", epochs=15, dim=32).overall["mrr"]
        ranked = kg_neo4j.evaluate(sys.argv[1], epochs=6, dim=32, time_budget=5).overall["mrr"]["auto"]
        print(json.dumps([boxes, ranked]))
"""


def test_boxes_and_the_evaluation_of_auto_are_shared_and_learn_as_much(world, tmp_path, capsys, monkeypatch):
    for name, edges in (("train", world.edges), ("test", sorted(world.hidden))):
        (tmp_path / f"{name}.tsv").write_text("".join("\t".join(edge) + "\n" for edge in edges))
    (tmp_path / "job.py").write_text(MEASURES)
    monkeypatch.setattr("sys.argv", ["job.py", str(tmp_path)])
    monkeypatch.setattr("kg_neo4j.evaluation.queries.SAMPLED_A_SHAPE", 30)
    exec(MEASURES, {})
    alone = json.loads(capsys.readouterr().out)
    assert min(alone) > 0.2
    assert json.loads(torchrun(tmp_path / "job.py", tmp_path).stdout) == pytest.approx(alone, abs=0.06)
