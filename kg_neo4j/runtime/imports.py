"""torch takes seconds to import, which can pass while Neo4j is busy."""

from importlib import import_module
from threading import Thread


def import_meanwhile(module: str) -> None:
    """Start to import it on another thread. Whoever imports it later waits for that."""
    Thread(target=import_module, args=[module]).start()
