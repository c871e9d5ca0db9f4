"""Finds the tests that skipped for want of something that npuci kept from them: more cards, or a variable."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

from npuci.errors import InfrastructureError
from npuci.execute.environments.base import DEVICE_VARIABLES, excluding
from npuci.execute.local_pool import LocalPool
from npuci.execute.specs import TestSpec
from npuci.execute.testing.evidence import Evidence
from npuci.execute.testing.skip_conditions import SkipConditions
from npuci.execute.workspace import Workspace
from npuci.results.model import Case

_MAX_SOURCE = 1 << 20  # bytes of a Python file that is read
_CARD = r"(?:npu|card|device|rank|chip)"
_ASKS_FOR_CARDS = re.compile(
    rf"(?<![\w.])(\d+)\+? (?:or more )?{_CARD}s|(?:two|several|multiple|enough|more) {_CARD}s|multi[-_ ]?{_CARD}"
    r"|(?<![\w.])(\d+) ?[张个块]? ?卡|[多双]卡",
    re.IGNORECASE | re.ASCII,
)
_COUNTS_CARDS = re.compile(
    r"(?:device_count\(\)|VISIBLE_DEVICES|npu-smi)(?! (?:[=!]= 0|> 0|>= 1|< 1)\b)(?: (?:<|>=) (\d+))?"
)
_VARIABLE = re.compile(r"\b[A-Z][A-Z\d]*_[A-Z\d_]+\b", re.ASCII)  # as a reason may name one
_HOME = re.compile(r"~/|\bhome\(\)|\bHOME\b|expanduser")
_STRING = re.compile(r"'([A-Za-z_]\w*)'")


class Withheld:
    """Knows what one test step did not get, of all that its command would have had if typed on this host."""

    def __init__(self, spec: TestSpec, pool: LocalPool, workspace: Workspace, evidence: Evidence) -> None:
        self._spec = spec
        self._pool = pool
        self._workspace = workspace
        shell = dict.fromkeys((*os.environ, *spec.shell_variables), "")
        given = evidence.variables or (*spec.env, *pool.pool.env, *pool.pool.pass_env)
        self._variables = set(excluding(shell, (*DEVICE_VARIABLES, *given)))

    def remedies(self, skips: Mapping[str, Case]) -> dict[str, str]:
        """Returns, for each of the skips that npuci may have caused, the setting that would let it run."""
        if not skips:
            return {}
        paths = self._workspace.find(self._workspace.work, "**/*.py")
        sources = (path.read_bytes() for path in paths if path.stat().st_size < _MAX_SOURCE)
        words = re.compile(rb"[Ss]kip|xfail|environ|getenv|device_count|npu-smi|home\(|expanduser")
        conditions = SkipConditions(filter(words.search, sources))
        remedy = cache(lambda message: self._remedy(message, conditions.behind(message)))
        return {node: text for node, case in skips.items() if (text := remedy(case.message))}

    def _remedy(self, message: str, code: str | None) -> str:
        if code is None:
            return ""
        in_code = _STRING.findall(code) if re.search("environ|getenv", code) else []
        if names := sorted(self._variables.intersection([*_VARIABLE.findall(message), *in_code])):
            return f"It lacks your shell's {names[0]}. Add that to the pool's 'pass_env', or set it in 'test.env'."
        if (name := self._in_the_home(f"{message}\n{code}")) and not self._spec.image:
            return f"It lacks ~/{name}, since a step has a home of its own. Add HOME to the pool's 'pass_env'."
        numbers = [*map("".join, _ASKS_FOR_CARDS.findall(message)), *_COUNTS_CARDS.findall(code)]
        if numbers and (wanted := self._more_cards(numbers)):
            return f"It wants more cards than the job's {self._spec.cards}. Set 'cards: {wanted}' for it under 'ops'."
        return ""

    def _in_the_home(self, text: str) -> str:
        """Returns something that the text looks for in the home folder, and that only the host's own has, or ""."""
        pool = self._pool.pool
        if "HOME" in (*pool.env, *pool.pass_env, *self._spec.env) or not _HOME.search(text):
            return ""
        names = sorted(set(re.findall(r"[/'](\.?\w[\w.-]*)", text)))
        return next((n for n in names if (Path.home() / n).exists() and not (self._workspace.home / n).exists()), "")

    def _more_cards(self, numbers: Collection[str]) -> int:
        """Returns how many cards the test seems to want, or 0 if this host could not have given them either."""
        spec = self._spec
        wanted = max(map(int, filter(None, numbers)), default=spec.cards + 1)
        if spec.device != "ascend" or not 0 < spec.cards < wanted:
            return 0
        try:
            self._pool.device.require_cards(spec.soc, wanted)
        except InfrastructureError:
            return 0
        return wanted
