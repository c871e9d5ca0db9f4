"""Checks an op's files by reading them. That needs no toolchain, so it comes before any build."""

from __future__ import annotations

from npuci.lint.linter import Linter
from npuci.lint.rules import Rule, Violation

__all__ = ["Linter", "Rule", "Violation"]
