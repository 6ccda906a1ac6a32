"""The `recordbeam` command: its subcommands, and how errors and warnings reach the user."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated, Any

import typer

import recordbeam
from recordbeam.cli import building, looking, pruning
from recordbeam.errors import RecordbeamError, RecordbeamWarning

app = typer.Typer(
    help="Tables, sparse matrices and images to RecordIO training sets, and back.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _command in (building.build, building.encode, building.formats):
    app.command()(_command)
for _command in (looking.inspect, looking.head, looking.verify, looking.export, looking.report):
    app.command()(_command)
app.command()(pruning.prune)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"recordbeam {recordbeam.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if issubclass(category, RecordbeamWarning):
        print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    """Runs the command line, and exits with the error's code instead of a traceback."""
    # Importing Beam makes a million lasting objects. Looking for garbage among them, then and at
    # exit, takes a quarter of a small build's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    own, beam = sys.argv[1:], None
    if own[:1] == ["build"] and "--" in own:
        own, beam = own[: own.index("--")], own[own.index("--") + 1 :]
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        warnings.simplefilter("always", RecordbeamWarning)
        try:
            app(own, prog_name="recordbeam", obj=beam)
        except RecordbeamError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(error.exit_code)
        except BrokenPipeError:  # As after `recordbeam head ... | head -1`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
