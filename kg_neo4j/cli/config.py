"""Options from `kg-neo4j.toml`. A key at the top serves every command that has it, and a table serves one command."""

from pathlib import Path
from typing import Any

import click

from kg_neo4j.errors import InputError, require_known

USUAL_FILE = Path("kg-neo4j.toml")
OTHER_MEANING = {
    ("report", "output"),
    ("query", "min-confidence"),
    ("query", "source-query"),
    ("accept", "yes"),
    ("reject", "yes"),
}
"""A key at the top was not written with these in mind, so only the command's own table sets them."""


def read_defaults(file: Path | None, root: click.Group) -> dict[str, Any]:
    if file is None and not USUAL_FILE.exists():
        return {}
    import tomllib

    file = file or USUAL_FILE
    try:
        return _defaults(root, tomllib.loads(file.read_text("utf-8-sig")), {})
    except (ValueError, InputError) as error:
        raise InputError(f"{file}: {error}") from None


def _defaults(command: click.Command, table: dict[str, Any], inherited: dict[str, Any]) -> dict[str, Any]:
    table = {key.lower().replace("_", "-"): value for key, value in table.items()}
    tables = {key: value for key, value in table.items() if isinstance(value, dict)}
    own = {key: value for key, value in table.items() if key not in tables}
    children = getattr(command, "commands", {})
    require_known("command", tables, children)
    require_known("option", own, _options(command))
    values = {key: value for key, value in inherited.items() if (command.name, key) not in OTHER_MEANING} | own
    if children:
        return {name: _defaults(child, tables.get(name, {}), values) for name, child in children.items()}
    defaults = {}
    for key, option in _options(command).items():
        if key in values:
            if isinstance(values[key], list) and not option.multiple:
                raise InputError(f"{key} takes one value, not a list.")
            # As text, a value is converted and checked just as it is on the command line.
            texts = [str(each) for each in (values[key] if isinstance(values[key], list) else [values[key]])]
            defaults[str(option.name)] = texts if option.multiple else texts[0]
    return defaults


def _options(command: click.Command) -> dict[str, click.Option]:
    if isinstance(command, click.Group):
        return {key: option for child in command.commands.values() for key, option in _options(child).items()}
    options = [each for each in command.params if isinstance(each, click.Option)]
    return {flag[2:]: option for option in options for flag in option.opts if flag.startswith("--")}
