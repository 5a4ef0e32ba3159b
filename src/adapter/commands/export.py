"""`adapter export`"""

import argparse
import os
import tempfile
import zipfile
from pathlib import Path

from adapter.commands import (
    Commands,
    add_config,
    add_person,
    load_config,
    opened_store,
    person_named,
    progress_bar,
)
from adapter.model.errors import ConfigError


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "export", help="write all that the store holds of one end user to a zip file"
    )
    add_config(parser)
    add_person(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.zip", help="the file to write")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from adapter.store.export.archive import Export

    config, out = load_config(args.config), args.out
    if out.is_dir() or (out.exists() and out.stat().st_size and not zipfile.is_zipfile(out)):
        raise ConfigError(f"{out} is there already, and is no zip file. Choose another --out")
    try:
        # Under another name until it is whole. Only its owner can read it.
        with (
            opened_store(config) as connection,
            tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as folder,
        ):
            person = connection.read(lambda tx: person_named(tx, config, args))
            with (
                open(os.open(draft := Path(folder, out.name), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file,
                progress_bar("Exporting") as advance,
            ):
                counts = connection.read(lambda tx: Export(tx, person, advance).write(file))
            draft.replace(out)
    except OSError as error:
        raise ConfigError(f"{out} cannot be written: {error.strerror}") from None
    print(
        f"Exported {counts.threads} threads, {counts.responses} responses and {counts.files} files to {out}."
    )
    return 0
