"""A job in a process of its own that waits at a chosen stage, and a proxy on loopback that can cut its connections."""

import multiprocessing
import socket
import threading
from contextlib import contextmanager, suppress

import psutil
from shortcuts import learn_less, train_briefly

import kg_neo4j
from kg_neo4j.store.client import lease
from kg_neo4j.store.client.database import open_driver
from kg_neo4j.store.write import predictions

LEASE_SECONDS = 2
BOLT_COMMIT = b"\xb0\x12\x00\x00"


def take_small_steps(set_attribute):
    """Many writing transactions, and little training."""
    set_attribute(predictions, "BATCH", 10)
    learn_less(set_attribute, folds=2)
    train_briefly(set_attribute, 30)


@contextmanager
def job_at(stage, connection, folder):
    """Yields the process once it has reached `stage`, and a function that lets it go on and returns the outcome."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["torch", "numba", "pandas", "neo4j"])  # Imported once for all jobs.
    ours, theirs = processes.Pipe()
    job = processes.Process(target=_complete, args=(stage, connection, folder, theirs))
    job.start()
    theirs.close()

    def finish():
        ours.send("Go on")
        return ours.recv()

    try:
        assert ours.recv() == stage
        yield psutil.Process(job.pid), finish
    finally:
        job.kill()
        job.join()


def _complete(stage, connection, folder, pipe):
    take_small_steps(setattr)
    lease.SECONDS = LEASE_SECONDS
    waiting = [stage]

    def progress(name, done):
        if name in waiting:
            pipe.send(waiting.pop())
            pipe.recv()

    try:
        with open_driver(connection) as driver:
            kg_neo4j.complete(driver, model_dir=folder, retrain=True, epochs=2, progress=progress)
    except kg_neo4j.KgError as error:
        pipe.send(type(error).__name__)
    else:
        pipe.send("Done")


class Proxy:
    """Passes Bolt on to `port`. It loses the answers to the next `commits_to_lose` commits."""

    def __init__(self, port):
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open = []
        self.uri = f"bolt://127.0.0.1:{self._listener.getsockname()[1]}"
        self.commits_to_lose = 0
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._port))
                for source, target in ((client, server), (server, client)):
                    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=(source, target), daemon=True).start()
                self._open += [client, server]  # Only now may `cut` close them.

    def _copy(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if self.commits_to_lose and data.endswith(BOLT_COMMIT):
                    self.commits_to_lose -= 1
                    source.shutdown(socket.SHUT_RDWR)
                target.sendall(data)

    def cut(self):
        while self._open:
            with suppress(OSError), self._open.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.close()
        self.cut()
