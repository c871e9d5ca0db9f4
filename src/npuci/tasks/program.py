"""Runs the tasks as a program of their own, with npuci's help in place of invoke's."""

from __future__ import annotations

import inspect

from invoke.program import Program
from invoke.util import helpline

from npuci import __version__
from npuci.tasks import namespace
from npuci.tasks.stdout import outlive_reader

# What `--help` lists, in order. A task of a collection, such as hub.init, goes where the collection is named.
PURPOSES = {
    "Set up a repo": ("init", "new-op", "doctor"),
    "Test a change": ("ci", "plan", "lint", "explore"),
    "Look into a failure": ("shell", "emulate", "bisect"),
    "Follow the results": ("serve", "report", "nightly"),
    "Set up a team's server": ("server",),
    "Run a host with cards": ("images", "cards"),
    "Share cards between hosts": ("hub", "runner", "pools"),
}


class Npuci(Program):
    """Help that leaves out invoke's own options, such as those for sudo and ptys. They are still accepted."""

    def print_help(self) -> None:
        print("Usage: npuci TASK [FLAGS]\n\nCI for Huawei Ascend NPU operator repos.\n")
        lines = {name: helpline(self.collection[name]) for name in self.collection.task_names}
        width = max(map(len, lines))
        for purpose, listed in PURPOSES.items():
            names = [name for entry in listed for name in lines if name.partition(".")[0] == entry]
            print(f"{purpose}:")
            self.print_columns([(name.ljust(width), lines[name]) for name in names])
        print("`npuci TASK --help` shows a task's flags, and `npuci --version` the version.")

    def print_task_help(self, name: str) -> None:
        task = self.parser.contexts[name]
        flags = task.help_tuples()
        words = ["npuci", name, *(argument.name.upper() for argument in task.positional_args)]
        print(f"Usage: {' '.join(words)}{' [FLAGS]' if flags else ''}\n\n{inspect.getdoc(self.collection[name])}\n")
        if flags:
            print("Flags:")
            self.print_columns(flags)


def run_program() -> None:
    """Run the tasks that the command line names."""
    outlive_reader()
    Npuci(name="npuci", binary="npuci", version=__version__, namespace=namespace).run()
