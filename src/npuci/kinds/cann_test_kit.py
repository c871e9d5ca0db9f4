"""Works out how a CANN repo's own CI calls CANN's test kit (ttk), which runs the ops' files of cases."""

from __future__ import annotations

import re

from npuci.kinds.base import Sources
from npuci.placeholders import Values
from npuci.repo.patterns import join

MODES = ("kernel", "aclnn", "e2e")
PLACEHOLDERS = ("kernel_options", "aclnn_options", "end_to_end_options")
_SCRIPT = "scripts/ci/ops_st_test.sh"
_USUAL = {"kernel": "-d=false -b=release"}  # takes the kernels of the installed package, and each op's own tolerance
_CHOSEN_BY_NPUCI = re.compile(r"(?<!\S)(?:-[io]|--(?:input|output|plugin|dev|device(?:-\w+list)?))[ =]+\S+")
_WITH_VARIABLE = re.compile(r"(?<!\S)(?:-[\w-]+ +(?=\$)(?!\S+ *$))?\S*\$\S*")


def kit_options(sources: Sources, root: str) -> Values:
    """Returns the options for each mode, without those that name files or cards, or that hold a variable."""
    path = join(root, _SCRIPT)
    lines = sources.scan([path], scan_calls).get(path, [])
    options = _USUAL | dict(line.split(":", 1) for line in reversed(lines))
    return {name: options.get(mode, "").split() for name, mode in zip(PLACEHOLDERS, MODES, strict=True)}


def scan_calls(source: bytes) -> list[str]:
    """Gives a line of `mode:options` for each call of the kit in a shell script."""
    text = re.sub(r"\\\r?\n", " ", source.decode(errors="replace"))
    calls = re.findall(rf"^[^#\n]*-m ttk ({'|'.join(MODES)}) ([^\n|;&>]*)", text, re.MULTILINE)
    plain = ((mode, re.sub(r"""["']| \d$""", "", words).strip()) for mode, words in calls)
    return [f"{mode}:{_WITH_VARIABLE.sub('', _CHOSEN_BY_NPUCI.sub('', words))}" for mode, words in plain]
