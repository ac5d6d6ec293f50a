import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings
from planted import company
from servers import KEEPING_PLANS, running
from shortcuts import learn_less

import kg_neo4j
from kg_neo4j.cli import main
from kg_neo4j.store.client.database import Database, open_driver
from kg_neo4j.store.local import VERSIONS
from kg_neo4j.store.local.server import SETTINGS

# Two processes run the tests, so idle threads must not hold on to a core.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    """No test reaches the developer's database or data folder. Only the jars' cache is shared."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.upper().startswith("NEO4J_")]:
            patch.delenv(name)
        patch.setenv("KG_NEO4J_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setattr("kg_neo4j.store.local.server.USUAL_PORT", 0)  # The other process may be about to take it.
        patch.setattr("kg_neo4j.store.local.server.SETTINGS", SETTINGS | KEEPING_PLANS)
        yield


@pytest.fixture(autouse=True)
def _less_learning(request, monkeypatch):
    if "driver" in request.fixturenames and not request.node.get_closest_marker("accurate"):
        learn_less(monkeypatch.setattr)


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    with running(tmp_path_factory) as connection_to:
        yield connection_to


@pytest.fixture
def version():
    return VERSIONS[0]


@pytest.fixture
def connection(servers, version):
    return servers(version)


@pytest.fixture
def driver(connection):
    """A driver to an empty database."""
    with open_driver(connection) as driver:
        driver.execute_query("MATCH (n) DETACH DELETE n")
        for (name,) in driver.execute_query("SHOW CONSTRAINTS YIELD name").records:
            driver.execute_query(f"DROP CONSTRAINT `{name}`")
        for (name,) in driver.execute_query("SHOW INDEXES YIELD name, type WHERE type <> 'LOOKUP' RETURN name").records:
            driver.execute_query(f"DROP INDEX `{name}`")
        yield driver


@pytest.fixture
def cypher(driver):
    return lambda statement, **parameters: [tuple(row) for row in driver.execute_query(statement, parameters).records]


@pytest.fixture
def database(driver):
    return Database(driver)


@pytest.fixture(scope="session")
def world():
    return company()


@pytest.fixture(scope="session")
def _shared_model(_private_home, servers, world, tmp_path_factory):
    """The planted graph's, fitted with no shortcut."""
    with open_driver(servers(VERSIONS[0])) as driver:
        driver.execute_query("MATCH (n) DETACH DELETE n")
        kg_neo4j.load(driver, *world.write(tmp_path_factory.mktemp("company")))
        kg_neo4j.complete(driver, dry_run=True)


@pytest.fixture
def loaded(_shared_model, driver, world, tmp_path):
    """A driver to the planted company graph. Its saved model serves every test that leaves the graph as it is."""
    kg_neo4j.load(driver, *world.write(tmp_path))
    return driver


@pytest.fixture
def completed(loaded, tmp_path):
    """The planted graph after one run, with a model folder of the test's own. Call it to run again."""

    def complete(**options):
        return kg_neo4j.complete(loaded, yes=True, model_dir=tmp_path / "models", **options)

    shared = kg_neo4j.complete(loaded, yes=True).model_dir
    shutil.copytree(shared, tmp_path / "models" / shared.parent.name / shared.name)
    complete.driver = loaded
    return complete


@pytest.fixture
def cookbook():
    return Path(__file__).parents[1] / "cypher"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **options: CliRunner().invoke(
        main, [*map(str, arguments)], catch_exceptions=False, **options
    )


@pytest.fixture
def connected(connection, monkeypatch):
    for name, value in connection.as_env().items():
        monkeypatch.setenv(name, value)


def pytest_generate_tests(metafunc):
    """Every test in neo4j/store runs on each supported Neo4j."""
    if metafunc.definition.path.parent.parts[-2:] == ("neo4j", "store"):
        metafunc.parametrize("version", VERSIONS)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a process, and so do all that need the older server, which then starts only once."""
    for item in items:
        version = getattr(item, "callspec", None) and item.callspec.params.get("version")
        item.add_marker(pytest.mark.xdist_group("older" if version == VERSIONS[1] else item.path.stem))
