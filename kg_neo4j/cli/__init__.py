"""The `kg-neo4j` command: the only code that prints. Commands import what they need when they run."""

import atexit
import gc
import io
import logging
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from kg_neo4j.cli.commands import (
    complete,
    db,
    demo,
    evaluate,
    forecast,
    load,
    operate,
    predict,
    query,
    review,
    serve,
    undo,
)
from kg_neo4j.cli.config import read_defaults, table_only
from kg_neo4j.cli.unattended import exit_code, log, set_up_logs, stopping_on_sigterm
from kg_neo4j.errors import KgError
from kg_neo4j.runtime.distributed import team


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        set_up_logs(None)
        try:
            with stopping_on_sigterm(), team() as leads:
                return super().invoke(ctx) if leads else None
        except BrokenPipeError:
            raise
        except (KgError, OSError, MemoryError, KeyboardInterrupt, click.Abort) as error:
            code = exit_code(KeyboardInterrupt() if isinstance(error, click.Abort) else error)
            log.error(_message(error), extra={"fields": {"exit_code": code}})
        raise click.exceptions.Exit(code)


def _message(error: BaseException) -> str:
    match error:
        case KgError():
            return f"Error: {error}"
        case OSError():
            where = f": {error.filename}" if error.filename else ""
            return f"Error: {error.strerror or error}{where}. Fix that, then run this again."
        case MemoryError():
            return "Error: Out of memory. Leave part of the graph unread with --exclude-type."
    return "\nInterrupted. Your own data is unchanged. Run the command again to finish."


@click.group("kg-neo4j", cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="kg-neo4j")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read options from this file instead of ./kg-neo4j.toml.",
)
@click.pass_context
def main(context: click.Context, config: Path | None) -> None:
    """Find the edges that your Neo4j graph is likely missing, and write them back with a confidence.

    The database comes from NEO4J_URI, NEO4J_USERNAME, NEO4J_PASSWORD and NEO4J_DATABASE, or from --env-file.
    Without those it is the local server. New here? Try `kg-neo4j demo`.
    """
    _prepare_process(context)
    context.default_map = read_defaults(config, main)


def _prepare_process(context: click.Context) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the terminal cannot show is no reason to fail.
    if "OMP_WAIT_POLICY" not in os.environ:  # By default torch's idle threads spin for long, which holds up our own.
        os.environ.setdefault("GOMP_SPINCOUNT", "30000")
    context.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(200_000)  # Importing torch, and reading files, make millions of objects and no garbage.
    atexit.register(gc.freeze)  # Collecting all of torch's objects on the way out takes a third of a second.
    logging.getLogger("neo4j").addHandler(logging.NullHandler())  # What it would log comes back as our error.


for command in (
    demo.demo,
    db.db,
    load.load,
    evaluate.inspect,
    complete.complete,
    table_only(review.check, "output", "yes"),
    table_only(forecast.forecast, "missing-share", "synonyms", "min-confidence", "fold"),
    predict.train,
    predict.predict,
    predict.explain,
    evaluate.evaluate,
    table_only(query.query, "min-confidence", "source-query"),
    query.publish,
    table_only(serve.serve, "port"),
    table_only(operate.schedule, "within"),
    operate.runs,
    table_only(review.accept, "yes"),
    table_only(review.reject, "yes"),
    table_only(operate.report, "output"),
    undo.undo,
):
    main.add_command(command)
