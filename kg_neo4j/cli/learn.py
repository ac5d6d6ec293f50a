"""`kg-neo4j train` and `kg-neo4j predict`: the steps of `complete` that leave the database alone."""

from pathlib import Path
from typing import Any

import click

import kg_neo4j
from kg_neo4j.cli import options
from kg_neo4j.cli.screen import print_edges, print_json, print_table, progress_bars, records


@click.command()
@options.reading
@options.model
@options.training
@options.saving
@options.env_file
@options.as_json
def train(env_file: Path | None, as_json: bool, **settings: Any) -> None:
    """Fit a model to the graph and save it, for `predict` and `complete` to use."""
    with kg_neo4j.connect(env_file) as (driver, database), progress_bars() as progress:
        trained = kg_neo4j.train(driver, database=database, progress=progress, **settings)
    if as_json:
        print_json(vars(trained) | {"types": records(trained.types.reset_index()), "model_dir": str(trained.model_dir)})
        return
    headings = {"type": "Type", "edges": "Edges", "held_out": "Held out", "held_out_found": "Held-out found"}
    print_table(trained.types.reset_index(), headings)
    if trained.trained:
        click.echo(f"Trained in {sum(trained.seconds.values()):.1f} s, and saved in {trained.model_dir}.")
    else:
        click.echo(f"The model in {trained.model_dir} is up to date. Pass --retrain to fit it again.")


@click.command()
@click.option("--top", type=click.IntRange(min=1), default=20, show_default=True, help="How many to list.")
@click.option("--min-confidence", default=0.0, help="List only edges at least this likely.")
@options.narrowing
@options.reading
@options.model
@options.training
@options.saving
@options.env_file
@options.as_json
def predict(output: Path | None, env_file: Path | None, as_json: bool, **settings: Any) -> None:
    """List the likeliest missing edges, without writing them. Trains first if the graph has no saved model."""
    from kg_neo4j.job.export import check_output

    if output:
        check_output(output)
    with kg_neo4j.connect(env_file) as (driver, database), progress_bars() as progress:
        edges = kg_neo4j.predict(driver, database=database, progress=progress, **settings)
    if output:
        kg_neo4j.write_csv(edges, output)
    if as_json:
        print_json(records(edges))
    elif len(edges):
        print_edges(edges)
    else:
        click.echo("No candidate is that likely. `kg-neo4j complete --dry-run` says why, for each type.")
