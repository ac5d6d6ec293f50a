"""Time `--help`, and `demo` from an empty data folder. The jars must be cached: run `kg-neo4j demo` once first."""

import os

from common import COMMAND, median_seconds, run, scratch_home

print(f"--help: {median_seconds(lambda: run(*COMMAND, '--help'), 9):.2f} s")
with scratch_home():
    print(f"demo: {run(*COMMAND, 'demo')[1]:.1f} s")
with scratch_home() as home:
    os.environ["NUMBA_CACHE_DIR"] = str(home / "numba")
    print(f"demo, first after installing: {run(*COMMAND, 'demo')[1]:.1f} s")
