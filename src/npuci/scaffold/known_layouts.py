"""Proposes builders for the ops that a kind recognises, with the commands that it has for them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from npuci.kinds import KINDS
from npuci.kinds.base import Kind, Op, Sources
from npuci.plan.other_tests import unpaired
from npuci.repo.naming import TEST_FOLDERS
from npuci.repo.patterns import all_above, folders_above
from npuci.repo.references import C_SUFFIXES
from npuci.scaffold.commands import script_flags
from npuci.scaffold.proposal import Proposal

# What each kind's default command passes to the repo's build.sh.
_FLAGS = {"cann-ops": ("pkg", "ops"), "catlass": ("pkg", "ops"), "torch-extension": ("ops", "soc")}
_MOST_PATTERNS = 5


@dataclass(frozen=True)
class Found:
    kind: Kind
    by_pattern: dict[str, list[Op]]

    @property
    def ops(self) -> list[Op]:
        return list({(op.path, op.name): op for ops in self.by_pattern.values() for op in ops}.values())


def recognise(sources: Sources) -> list[Found]:
    """Find the ops that the kinds know. Each folder goes to the first kind that knows it."""
    found = list(_recognise(sources))
    has_own_build = any(name in sources.tree for name in ("build.sh", "setup.py"))
    if has_own_build and all(_is_only_a_part(op, sources) for one in found for op in one.ops):
        return []
    return found


def propose(found: Found, sources: Sources) -> Proposal:
    """Return the builder for what a kind has found."""
    kind = found.kind
    settings: dict[str, object] = {"lint": "error"}
    doubts = []
    if lacking := lacking_flags(sources, _FLAGS.get(kind.name, ())):
        doubts.append(
            f"The kind passes {lacking} to a build.sh, and none here names that. "
            "If yours does not take it, set 'build.run' and 'build.artifacts' to how one op is built."
        )
    elif kind.name == "torch-extension" and all(_holds_only_compiled_code(op, sources) for op in found.ops):
        settings["test"] = {"sources": False}  # so an edit that leaves the library as it was takes no card
    if misplaced := [f for op in found.ops for f in kind.tests_passed_over(op, sources.files(*op.tests), sources)]:
        settings["test"] = {"allow_skipped": misplaced}
        doubts.append("The kind's command does not look where the tests of 'allow_skipped' lie. Move or delete them.")
    if shared := _shared_host_tests(found, sources):
        settings["unpaired_tests"] = sorted({"".join(test.partition("/ut/")[:2]).rstrip("/") for test in shared})
    by_pytest = kind.name == "torch-extension"
    socs = tuple(kind.wanted_socs(op, sources) for op in found.ops)
    return Proposal(
        kind.name, _few_patterns(found, sources), settings, socs, doubts=tuple(doubts), runs_any_test=by_pytest
    )


def _shared_host_tests(found: Found, sources: Sources) -> list[str]:
    """List the tests outside the kind's ops that it can run without a card."""
    builder = found.kind.defaults(sources)
    files, _ = found.kind.shared_host_tests(builder, sources.files("")) or ([], "")
    return unpaired(files, found.ops, [builder], sources)


def lacking_flags(sources: Sources, flags: tuple[str, ...]) -> str:
    """Return those of the long options that the root's build.sh does not know, as words for a sentence."""
    known = script_flags(sources)
    return " and ".join(f"--{flag}" for flag in flags if f"--{flag}" not in known)


def _recognise(sources: Sources) -> Iterator[Found]:
    """A pattern that also finds what an earlier kind has taken gives way to a list of its other ops."""
    taken: set[str] = set()
    for kind in KINDS.values():
        if kind.name in ("cann-ops", "catlass") and _has_build_of_own_design(sources):
            continue
        patterns: dict[str, list[Op]] = {}
        around = all_above(taken)
        for pattern, ops in kind.recognise(sources).items():
            free = [op for op in ops if op.path not in around and taken.isdisjoint((op.path, *folders_above(op.path)))]
            free = [op for op in free if not _is_only_a_specimen(op, sources)]
            for op in free:
                patterns.setdefault(_narrowed(pattern, op) if free == ops else op.path or ".", []).append(op)
        if patterns:
            taken.update(op.path for ops in patterns.values() for op in ops)
            yield Found(kind, patterns)


def _has_build_of_own_design(sources: Sources) -> bool:
    """Tell whether build.sh is unlike those of CANN's repos, whose op_host and op_kernel folders many others have."""
    # One that does none of this may hand its arguments to a program that takes their flags.
    decides = re.search(r"\b(getopts|case|cmake|pip|setup\.py)\b", sources.text("build.sh"))
    return bool(decides and lacking_flags(sources, _FLAGS["cann-ops"]))


def _is_only_a_specimen(op: Op, sources: Sources) -> bool:
    """Tell whether it is a template to copy, or an untested op that the repo's tests use as their input."""
    among_tests = any(name in TEST_FOLDERS for name in op.path.split("/"))
    return "{" in op.path or (among_tests and bool(op.tests) and not any(map(sources.files, op.tests)))


def _is_only_a_part(op: Op, sources: Sources) -> bool:
    """Tell whether it is in an msopgen project with no tests, which the repo's own build and tests then take in."""
    return op.builder.kind == "msopgen" and bool(op.path) and not any(map(sources.files, op.tests))


def _narrowed(pattern: str, op: Op) -> str:
    """A search of the whole repo becomes the folder in which it found ops, so that it is plain what is built."""
    if not pattern.startswith("**/"):
        return pattern
    folder, slash, _ = op.path.rpartition("/")
    return folder + slash + pattern.rpartition("/")[2]


def _few_patterns(found: Found, sources: Sources) -> tuple[str, ...]:
    """Many patterns below one top folder become a search of it, if that finds no more than they do."""
    by_top = defaultdict(list)
    for pattern in found.by_pattern:
        by_top[pattern.partition("/")[0]].append(pattern)
    builder, patterns = found.kind.defaults(sources), []
    for top, own in by_top.items():
        search = f"{top}/**/{{op}}"
        paths = {op.path for pattern in own for op in found.by_pattern[pattern]}
        many = len(own) > _MOST_PATTERNS and paths == {op.path for op in found.kind.find_ops(builder, search, sources)}
        patterns += [search] if many else own
    return tuple(patterns)


def _holds_only_compiled_code(op: Op, sources: Sources) -> bool:
    """Tell whether nothing in the op's folder could be read by its tests."""
    return all(file.endswith((*C_SUFFIXES, "CMakeLists.txt", ".cmake")) for file in sources.files(op.path))
