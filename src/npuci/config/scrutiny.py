"""The `coverage` and `generated_cases` sections."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from npuci.config.base import Section


class CoverageSettings(Section):
    """What follows from the lines that a job's tests run."""

    changed_lines: Literal["report", "require"] = "report"
    """Changed lines of kernel or tiling code that no test ran are named (`report`), or fail the job (`require`)."""


class GeneratedCasesSettings(Section):
    """The cases that are generated for a changed op, wherever the emulator runs."""

    seconds: float = Field(default=20, ge=0, allow_inf_nan=False)
    """CPU time for each job. 0 turns them off."""
