"""The commands put together, and their exit statuses."""

import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from optclass import __version__
from optclass.cli import commands, workbench
from optclass.cli.console import BAD_INPUT, FAILED, INTERRUPTED, messages_shown, say
from optclass.core.errors import OptclassError, SolverError

app = App(
    name="optclass",
    help="Train classifiers by mathematical programming, with a proof of how good each answer is.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
    result_action="return_value",
)
_COMMANDS: tuple[Callable[..., object], ...] = (
    *(commands.fit, commands.predict, commands.verify),
    *(workbench.export, workbench.generate, workbench.bench, workbench.study, workbench.report),
)
for position, command in enumerate(_COMMANDS):
    app.command(command, sort_key=position)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. No fault of the input or the disk ends in a traceback."""
    try:
        with messages_shown():
            status = app(list(arguments), exit_on_error=False, print_error=False)
            sys.stdout.flush()
        return status if isinstance(status, int) else 0
    except KeyboardInterrupt:
        say("Interrupted.")
        return INTERRUPTED
    except CycloptsError as error:
        error.verbose = False
        problem = _stray(error.unused_tokens or ()) if isinstance(error, UnusedCliTokensError) else error
        say(f"error: {problem}\nSee optclass {' '.join([*(error.command_chain or ()), '--help'])}.")
    except OptclassError as error:
        say(f"error: {error}")
        return FAILED if isinstance(error, SolverError) else BAD_INPUT
    except MemoryError:
        say("error: The memory ran out. Use fewer rows or columns, or stream the file with --model tree.")
    except FileExistsError as error:
        say(f"error: {error.filename} is a file, and a folder is needed there; give another name.")
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            say(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.")
        _discard_unwritten_output()
        return 0 if isinstance(error, BrokenPipeError) else BAD_INPUT
    return BAD_INPUT


def _stray(words: Sequence[str]) -> str:
    return (
        f"{' '.join(words)!r} belongs to no option. Put quotes around a value with spaces, repeat an option for "
        "each of its values (--drop a --drop b), and join a pair with a comma (--bounds -5,5)."
    )


def _discard_unwritten_output() -> None:
    """Keep Python from trying a failed standard output again at its exit, and printing a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
