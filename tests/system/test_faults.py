"""Faults at the stages of a run, against a real server. docs/operations.md has the table."""

import errno
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import neo4j
import psutil
import pytest
from faults import LEASE_SECONDS, Proxy, job_at, take_small_steps
from planted import company

import kg_neo4j
from kg_neo4j.errors import BusyError, DatabaseError, ModelError
from kg_neo4j.store.client import lease
from kg_neo4j.store.client.database import Database
from kg_neo4j.store.write import predictions
from kg_neo4j.workspace import archive

STAGES = ["Reading the graph", "Learning from held-out edges", "Predicting", "Writing predictions"]
DISTINCT_STAGES = [STAGES[0], *STAGES[2:]]
"""To the database, learning is the same as predicting."""
THEIRS = (
    "MATCH (n:Entity) OPTIONAL MATCH (n)-[r WHERE r.kgNeo4j IS NULL]->(m) "
    "RETURN n.id, labels(n), properties(n), type(r), properties(r), m.id ORDER BY n.id, type(r), m.id"
)
OURS = "MATCH (a)-[r {kgNeo4j: true}]->(b) RETURN a.id, substring(type(r), 10), b.id, r.confidence"


class Site:
    """A database with an earlier run's model and a few predictions, so that the next run has much to write."""

    def __init__(self, driver, folder):
        self.driver = driver
        self.folder = folder / "models"
        kg_neo4j.load(driver, *company(teams=14).write(folder))
        self.theirs = self.rows(THEIRS)
        self.reset()

    def reset(self):
        self.run(yes=True, max_edges=10)

    def rows(self, statement):
        return [tuple(row) for row in self.driver.execute_query(statement).records]

    def run(self, driver=None, **options):
        return kg_neo4j.complete(driver or self.driver, model_dir=self.folder, epochs=2, **options)

    def run_with(self, fault, stages=STAGES, **options):
        """One run, which meets `fault` as it enters each of `stages`."""
        waiting = set(stages)

        def progress(stage, _):
            if stage in waiting:
                waiting.remove(stage)
                fault()

        result = self.run(retrain=True, progress=progress, **options)
        assert not waiting
        return result

    def check(self, result=None):
        """The model is whole, and `result` or else the next run leaves exactly its predictions."""
        assert len(kg_neo4j.load_model(self.folder).predictions.triples)
        deadline = time.monotonic() + LEASE_SECONDS + 60
        while result is None:
            assert time.monotonic() < deadline
            try:
                result = self.run()
            except BusyError:
                time.sleep(0.2)
        wanted = result.predictions[["source", "type", "target", "confidence"]].itertuples(index=False, name=None)
        assert sorted(self.rows(OURS)) == sorted(wanted)
        assert len(result.predictions) > 30
        assert self.rows(THEIRS) == self.theirs
        assert not self.rows("MATCH (n) WHERE n:KgNeo4jLease OR n.status IN ['running', 'writing'] RETURN n")


@pytest.fixture(autouse=True)
def _small_steps(monkeypatch):
    take_small_steps(monkeypatch.setattr)


@pytest.fixture
def site(driver, tmp_path):
    return Site(driver, tmp_path)


def test_of_many_contenders_one_gets_the_lease(driver):
    def contend(_):
        start.wait()
        try:
            with lease.leased(Database(driver, patient=True)):
                end.wait()
                return 1
        except BusyError:
            end.wait()
            return 0

    with ThreadPoolExecutor(6) as pool:
        for _ in range(6):
            start = threading.Barrier(6)
            end = threading.Barrier(6, timeout=60)
            assert sum(pool.map(contend, range(6))) == 1


def test_two_jobs_at_once(site, run, connected):
    def second_job():
        for command in (["complete"], ["undo", "--all", "-y"], ["publish"]):
            assert run(*command).exit_code == 75

    site.check(site.run_with(second_job))


def test_a_killed_job(site, connection, subtests):
    for stage in DISTINCT_STAGES:
        with subtests.test(stage):
            site.reset()
            with job_at(stage, connection, site.folder) as (job, _):
                job.kill()
            site.check()
            assert kg_neo4j.runs(site.driver).runs["error"].iloc[1].startswith("It was killed")


def test_a_job_paused_past_its_lease(site, connection, subtests):
    for stage in DISTINCT_STAGES[1:]:
        with subtests.test(stage):
            site.reset()
            with job_at(stage, connection, site.folder) as (job, finish):
                job.suspend()
                site.check()
                site.run(max_edges=5)
                job.resume()
                assert finish() == "BusyError"
            assert len(site.rows(OURS)) == 5
            site.check()


def test_a_job_paused_inside_a_transaction_lets_go_of_its_locks(site, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 1)
    monkeypatch.setattr(lease, "BEATS", 0.001)  # A paused job sends no heartbeat.
    database = Database(site.driver)

    def stalling(transaction):
        transaction.rows("MATCH (l:KgNeo4jLease), (n:Team) SET l.until = datetime(), n.locked = true")
        site.check()
        site.rows("MATCH (n:Team) SET n.name = n.name")

    with pytest.raises(kg_neo4j.KgError), lease.leased(database):
        database.write(stalling)
    site.check()


def test_dropped_connections_and_lost_answers_to_commits(site, connection):
    auth = (connection.username, connection.password)
    with (
        closing(Proxy(int(connection.uri.rpartition(":")[2]))) as proxy,
        neo4j.GraphDatabase.driver(proxy.uri, auth=auth, initial_retry_delay=0.01) as driver,
    ):

        def drop():
            proxy.cut()
            proxy.commits_to_lose += 2

        site.check(site.run_with(drop, driver=driver))
        assert proxy.commits_to_lose == 0


def test_a_crash_of_the_server_while_writing(tmp_path):
    server = kg_neo4j.LocalServer(tmp_path / "server")
    try:
        connection = server.start()
        auth = (connection.username, connection.password)
        with (
            neo4j.GraphDatabase.driver(connection.uri, auth=auth, max_transaction_retry_time=0) as driver,
            ThreadPoolExecutor(1) as pool,
        ):

            def crash():
                process = psutil.Process(server.status()["pid"])
                process.kill()
                process.wait()
                pool.submit(server.start)

            site = Site(driver, tmp_path)
            site.check(site.run_with(crash, STAGES[-1:]))
    finally:
        server.stop()


def test_a_full_disk_and_a_cut_off_model(site, monkeypatch):
    def half(arrays, file):
        file.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(archive, "save_file", half)
        with pytest.raises(ModelError, match="No space left"):
            site.run(retrain=True)
    site.check()
    for name in ("*.safetensors", "model.json"):
        [file] = site.folder.rglob(name)
        file.write_bytes(file.read_bytes()[:100])
        stages = []
        site.check(site.run(progress=lambda stage, _: stages.append(stage)))  # noqa: B023
        assert any("damaged" in stage for stage in stages)


def test_a_write_that_the_server_refuses_halfway(site, monkeypatch):
    """As at Aura's size limit. Here the server refuses a statement once it holds 30 predictions."""
    record = predictions.Writer._note

    def limited(writer, transaction, batch):
        transaction.rows(
            "MATCH ()-[r {kgNeo4j: true}]->() WITH count(r) AS n RETURN 1 / CASE WHEN n < 30 THEN 1 ELSE 0 END"
        )
        record(writer, transaction, batch)

    with monkeypatch.context() as patch:
        patch.setattr(predictions.Writer, "_note", limited)
        with pytest.raises(DatabaseError, match="refused"):
            site.run()
    failed = kg_neo4j.runs(site.driver).runs.iloc[0]
    assert (failed["status"], failed["written"]) == ("failed", len(site.rows(OURS)) - 10)
    site.check()


def test_a_writer_that_creates_deletes_and_merges_nodes_all_the_while(site):
    def write():
        chance = random.Random(0)
        while not stop.is_set():
            for statement in (
                "UNWIND range(1, 5) AS n CREATE (:Entity:Stranger {id: randomUUID()})",
                "MATCH (n:Stranger) WITH n LIMIT 4 DETACH DELETE n",
                "MATCH (old:Person {id: $id}) "
                "CREATE (new:Entity:Person {id: old.id + '+', name: old.name}) WITH old, new "
                "CALL (old, new) { MATCH (old)-[r]->(m) CREATE (new)-[e:$(type(r))]->(m) SET e = properties(r) } "
                "CALL (old, new) { MATCH (old)<-[r]-(m) CREATE (new)<-[e:$(type(r))]-(m) SET e = properties(r) } "
                "DETACH DELETE old",
            ):
                with suppress(neo4j.exceptions.ClientError):
                    site.driver.execute_query(statement, id=f"person{chance.randrange(12)}.{chance.randrange(9)}")
            time.sleep(0.05)

    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            results = [site.run(retrain=True) for _ in range(2)]
        finally:
            stop.set()
        writer.result()
    assert sum(result.skipped for result in results)
    assert not site.rows("MATCH (:Stranger)-[r]-() RETURN r")
    site.theirs = site.rows(THEIRS)
    site.check()
