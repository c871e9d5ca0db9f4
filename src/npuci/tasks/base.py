"""Ends every task with a documented exit status, and without a traceback for a fault that npuci knows."""

from __future__ import annotations

import atexit
import functools
import gc
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any

from invoke.exceptions import ParseError
from invoke.parser.argument import Argument
from invoke.program import Program
from invoke.tasks import Task, task

from npuci.errors import Exit, NpuciError, UsageError, describe
from npuci.tasks.stdout import outlive_reader

Body = Callable[..., int | None]


class _Task(Task[Body]):
    """A task that keeps the help of its flags. invoke's own uses it up when the flags are first read."""

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        kept = dict(self.help)
        try:
            return super().get_arguments(ignore_unknown_help)
        finally:
            self.help = kept


def npuci_task(**options: Any) -> Callable[[Body], Task[Body]]:
    """invoke's `@task(...)`. The function returns its exit status, or None for 0."""

    def decorate(body: Body) -> Task[Body]:
        @functools.wraps(body)
        def guarded(*args: Any, **kwargs: Any) -> None:
            if status := _exit_status(functools.partial(body, *args, **kwargs)):
                sys.exit(int(status))

        made: Task[Body] = task(klass=_Task, **{"auto_shortflags": False, **options})(guarded)
        return made

    return decorate


def mend_flag_parsing() -> None:
    """invoke exits 1 on a wrong flag, which here blames the change, and takes --help for a positional argument.

    A tasks.py cannot choose its Program, so this wraps the class's method.
    """
    parse_tasks = Program.parse_tasks

    def parse_or_exit(program: Program) -> None:
        try:
            parse_tasks(program)
        except ParseError as error:
            print(f"npuci: {error} --list shows the tasks, and TASK --help a task's flags.", file=sys.stderr)
            sys.exit(Exit.USAGE)
        for called in program.tasks:
            if any(argument.value in ("--help", "-h") for argument in called.positional_args):
                program.args.help.value = called.name

    Program.parse_tasks = parse_or_exit  # type: ignore[method-assign,assignment]


def _exit_status(body: Body) -> int | None:
    gc.set_threshold(50_000)  # most objects live to the end, so a search for cycles is seldom worth its time
    atexit.register(gc.freeze)
    # invoke turns this off for tasks.py's sake. Where no installer has compiled npuci, each run would then do it anew.
    sys.dont_write_bytecode = bool(sys.flags.dont_write_bytecode)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    outlive_reader()
    try:
        return body()
    except NpuciError as error:
        print(f"npuci: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("npuci: interrupted.", file=sys.stderr)
        return Exit.INTERRUPTED
    except MemoryError:
        print("npuci: out of memory. Raise this process's limit (ulimit -v), or free some.", file=sys.stderr)
    except OSError as error:
        print(f"npuci: {describe(error)}", file=sys.stderr)
    except Exception:  # Python's own status would be 1, which blames the change
        traceback.print_exc()
        print("npuci: this is a fault of npuci's own. Please report it with the lines above.", file=sys.stderr)
    return Exit.INFRASTRUCTURE


def need(**flags: str) -> None:
    """Refuse flags that were left out. invoke's own required arguments would make `--help` an error."""
    if missing := [f"--{flag}" for flag, value in flags.items() if not value]:
        raise UsageError(f"This task needs {' and '.join(missing)}. Its --help says more.")


def words_after_dashes() -> list[str]:
    """Return what follows `--`. invoke joins that into one string, which loses the quoting."""
    return sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
