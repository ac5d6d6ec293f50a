"""`kg-neo4j check`, `accept` and `reject`."""

from pathlib import Path
from typing import Any

import click

import kg_neo4j
from kg_neo4j.cli import options
from kg_neo4j.cli.commands.complete import outcome, result_json
from kg_neo4j.cli.questions import Examiner
from kg_neo4j.cli.screen import (
    confirm,
    interactive,
    plain,
    print_json,
    print_skipped,
    print_table,
    progress_bars,
    saving_to,
    with_range,
)
from kg_neo4j.errors import InputError
lazy from kg_neo4j.api.checking import Checked
lazy from kg_neo4j.datasets.export import records
lazy from kg_neo4j.jobs.reviews.review import Reviewed

HEADINGS = frozendict(
    type="Type", answers="Answers", yes="Yes", assumed_missing="Missing\nshare", basis="Basis",
    predictions="Predicted", precision="Expected\nprecision",
)  # fmt: skip


@click.command()
@click.argument("file", type=options.FILE, required=False)
@click.option("--output", type=options.FILE, help="Write the sample to this CSV file, to be filled in.")
@click.option("--size", default=40, show_default=True, help="How many predictions to ask about.")
@click.option("--type", "types", multiple=True, metavar="TYPE", help="Ask only about this type. Repeatable.")
@click.option("--label", "labels", multiple=True, metavar="LABEL", help="Ask only about edges that touch this label.")
@click.option("--reviewer", metavar="NAME", help="Who answered. A file's reviewer column comes first.")
@options.following
@options.yes
@options.env_file
@options.as_json
def check(
    file: Path | None, output: Path | None, yes: bool, env_file: Path | None, as_json: bool, **settings: Any
) -> None:
    """Judge a random sample of predictions, and so make all the confidences true for your graph.

    It asks at the terminal. Or write the sample with --output, put yes, no or complete in its decision column, and
    pass that FILE back. A no is a rejection, and complete says that no edge of the type is missing.
    """
    if file and output:
        raise InputError("Either write a sample with --output, or take in a filled-in FILE.")
    asking = not (file or output or as_json)
    if asking and not interactive():
        raise InputError("There is no terminal to ask at. Write the sample to a file with --output.")
    with saving_to(output) as save, kg_neo4j.connect(env_file) as (driver, database), progress_bars() as progress:
        checked = kg_neo4j.check(
            driver,
            file,
            answer=Examiner(progress) if asking else None,
            confirm=None if yes else _confirm,
            database=database,
            progress=progress,
            **options.given(settings),
        )
        save(checked.sample)
    print_skipped(checked.skipped)
    if as_json:
        print_json(_json(checked))
    elif output:
        click.echo(
            f"Saved {len(checked.sample)} predictions in {output}. Put yes, no or complete in its decision column, "
            "and pass it to `kg-neo4j check`."
        )
    else:
        print_checked(checked)


def _confirm(counts: dict[str, int]) -> bool:
    each = ", ".join(f"{count:,} {word}" for word, count in counts.items()) or "none"
    return confirm(f"This records the answers ({each}), and puts any written predictions on the new scale.")


def _json(checked: Checked) -> dict[str, Any]:
    return {
        "answers": checked.answers,
        "is_settled": checked.is_settled,
        "types": records(checked.types.reset_index()),
        "sample": records(checked.sample),
        "skipped": checked.skipped,
        "result": checked.result and result_json(checked.result),
    }


def print_checked(checked: Checked) -> None:
    types = checked.types
    click.echo()
    print_table(with_range(types[(types["answers"] > 0) | (types["predictions"] > 0)]).reset_index(), HEADINGS)
    advice = "More would change little." if checked.is_settled else "More would narrow the ranges."
    click.echo(f"Recorded {checked.answers:,} answers. {advice}")
    if (types["basis"] == "stated").any():
        click.echo("Where --missing-share is given, it comes before the answers. Run without it to use them.")
    click.echo(outcome(checked.result) if checked.result else "`kg-neo4j complete` writes the predictions.")


choosing = options.together(
    click.argument("file", type=options.FILE, required=False),
    click.option("--type", "types", multiple=True, metavar="TYPE", help="Only predictions of this type. Repeatable."),
    click.option("--min-confidence", default=0.0, help="Only predictions at least this likely."),
    click.option("--reviewer", metavar="NAME", help="Who decided. A file's reviewer column comes first."),
    click.option("--note", metavar="TEXT", help="Why. A file's note column comes first."),
    options.yes,
    options.env_file,
    options.as_json,
)


@click.command()
@choosing
def accept(**settings: Any) -> None:
    """Turn predictions into real edges. They are yours from then on, and no `undo` removes them.

    FILE is a CSV from `--output`. With a column called decision, only its rows that say accept count.
    """
    _review("accept", "turns {} into real edges, which no undo removes", **settings)


@click.command()
@choosing
@click.option("--target", metavar="NODE", help="Never predict an edge to this node: of --type, or of any type.")
def reject(**settings: Any) -> None:
    """Remove predictions for good: no later run writes them again.

    FILE is a CSV from `--output`. With a column called decision, only its rows that say reject count.
    """
    effect = "removes {} for good" + (", and rules the node out as a target" if settings["target"] else "")
    _review("reject", effect, **settings)


def _review(
    verb: str, effect: str, file: Path | None, yes: bool, env_file: Path | None, as_json: bool, **chosen: Any
) -> None:
    def ask(plan: Reviewed) -> bool:
        return confirm(f"This {effect.format(_counted(plan))}.")

    with kg_neo4j.connect(env_file) as (driver, database):
        done = getattr(kg_neo4j, verb)(driver, file, database=database, confirm=None if yes else ask, **chosen)
    print_skipped(done.skipped)
    for reason, count in done.conflicts.items():
        click.echo(f"Left {count:,} as predictions: {plain(reason)}.", err=True)
    if as_json:
        print_json({f"{verb}ed": done.count, "types": done.types, "skipped": done.skipped, "conflicts": done.conflicts})
    else:
        click.echo(f"{verb.title()}ed {_counted(done)}.")


def _counted(reviewed: Reviewed) -> str:
    each = ", ".join(f"{count:,} {plain(name)}" for name, count in reviewed.types.items())
    return f"{reviewed.count:,} predictions ({each})" if each else "0 predictions"
