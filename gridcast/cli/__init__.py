"""The command line. Commands import what they need when they run, so that --help is quick."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from gridcast.cli import data, series, stages
from gridcast.errors import GridcastError

USER_ERROR = 2
INTERRUPTED = 130

app = App(name="gridcast", help="Seasonal drought forecasts on a grid, with their track record.")
for position, command in enumerate((*stages.COMMANDS, *data.COMMANDS, *series.COMMANDS)):
    app.command(command, sort_key=position)


class _Messages(logging.Handler):
    """Plain lines on whatever standard error is at the time, since progress bars replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an Urdu title on an ASCII terminal
    atexit.register(gc.freeze)  # spares half a second of collecting what exit frees anyway
    log, messages = logging.getLogger("gridcast"), _Messages()
    log.setLevel(logging.INFO)
    log.addHandler(messages)
    try:
        app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
    except (GridcastError, CycloptsError, OSError) as error:
        print(f"gridcast: {error}", file=sys.stderr)
        return USER_ERROR
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        log.removeHandler(messages)
    return 0
