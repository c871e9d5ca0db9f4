"""`explore`."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from invoke.context import Context

from npuci.errors import Exit, UsageError
from npuci.tasks.base import npuci_task
from npuci.tasks.selectors import SELECTORS, parse_selection

_USUAL_SECONDS = 120


@npuci_task(
    help={name: SELECTORS[name] for name in ("ops", "targets")}
    | {
        "seconds": f"CPU time for each op on each target. Default: {_USUAL_SECONDS}.",
        "base": "The branch or commit that an edited op is compared with. Default: main.",
        "verbose": "Print the steps' output as it comes.",
    }
)
def explore(
    _: Context,
    ops: str | None = None,
    targets: str | None = None,
    seconds: str | None = None,
    base: str | None = None,
    verbose: bool = False,
) -> Exit:
    """Run generated cases alone, on this host's emulator, and print each failure as a case to paste.

    Exit status: 1 if a case passes on the base and fails now, or if no case could be generated for an op.
    """
    from npuci.config.load import load_config
    from npuci.forge.context import Overrides, detect, tokens_hidden
    from npuci.report.terminal import terminal
    from npuci.run.journal import Journal, JournalFile
    from npuci.run.request import Options
    from npuci.run.run import run
    from npuci.tasks.process import new_request, run_until_signal

    options = Options(explore=_USUAL_SECONDS if seconds is None else _positive(seconds))
    if ops is None:
        raise UsageError("Name the ops to explore, as in `explore --ops abs`.")
    selection = parse_selection(False, base, None, ops, targets)
    config, context = load_config(), detect(os.environ, Overrides(base=base))
    without_images = {name: each.model_copy(update={"image": None}) for name, each in config.pipeline.targets.items()}
    emulated = replace(
        config,
        pipeline=config.pipeline.model_copy(update={"targets": without_images}),
        pools={name: pool.stand_in() for name, pool in config.pools.items()},
    )
    request = new_request(emulated, context)
    request = replace(request, resources=replace(request.resources, hub=None), selection=selection, options=options)
    with tokens_hidden(), terminal(config.reports, verbose=verbose) as screen:
        return run_until_signal(partial(run, request, [screen, Journal(JournalFile(request.reports))])).exit_status


def _positive(seconds: str) -> float:
    with suppress(ValueError):
        if 0 < float(seconds) < math.inf:
            return float(seconds)
    raise UsageError(f"--seconds takes a number above 0, not '{seconds}'.")
