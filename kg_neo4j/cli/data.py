"""`kg-neo4j load` and `kg-neo4j undo`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

import kg_neo4j
from kg_neo4j.cli import options
from kg_neo4j.cli.screen import confirm, print_json, progress_bars

if TYPE_CHECKING:
    from kg_neo4j.store.undo import Undone


@click.command()
@click.argument("nodes_or_triples", type=options.FILE)
@click.argument("edges", type=options.FILE, required=False)
@options.env_file
@options.as_json
def load(nodes_or_triples: Path, edges: Path | None, env_file: Path | None, as_json: bool) -> None:
    """Import CSV or TSV files, gzipped or not.

    Give a node file (id,labels,name) and an edge file (source,type,target), or one file of head, relation, tail
    rows. Everything is checked before anything is written, and loading twice adds nothing.
    """
    with kg_neo4j.connect(env_file) as (driver, database), progress_bars() as progress:
        loaded = kg_neo4j.load(driver, nodes_or_triples, edges, database=database, progress=progress)
    if as_json:
        print_json(vars(loaded))
        return
    click.echo(f"Added {loaded.nodes_added:,} nodes and {loaded.edges_added:,} relationships.")
    if loaded.nodes_present or loaded.edges_present:
        click.echo(f"{loaded.nodes_present:,} nodes and {loaded.edges_present:,} relationships were there already.")


@click.command()
@click.option("--all", "everything", is_flag=True, help="Remove every prediction and every record but the rejections.")
@click.option("--forget-reviews", is_flag=True, help="With --all, remove the rejections too.")
@options.yes
@options.env_file
@options.as_json
def undo(everything: bool, forget_reviews: bool, yes: bool, env_file: Path | None, as_json: bool) -> None:
    """Put the predictions back as they were before the last run."""
    with kg_neo4j.connect(env_file) as (driver, database), progress_bars() as progress:
        undone = kg_neo4j.undo(
            driver,
            all=everything,
            forget_reviews=forget_reviews,
            database=database,
            confirm=None if yes else _confirm,
            progress=progress,
        )
    if as_json:
        print_json(vars(undone))
    elif undone.run:
        click.echo(f"Undid run {undone.run}: removed {undone.removed:,} predictions and restored {undone.restored:,}.")
    elif undone.removed or undone.records:
        click.echo(f"Removed {undone.removed:,} predictions and {undone.records:,} records.")
    else:
        click.echo("Nothing was undone.")


def _confirm(plan: "Undone") -> bool:
    if plan.run:
        what = f"This takes back the {plan.removed:,} predictions of run {plan.run}, and restores {plan.restored:,}."
    else:
        what = f"This removes {plan.removed:,} predictions and {plan.records:,} records."
    return confirm(what)
