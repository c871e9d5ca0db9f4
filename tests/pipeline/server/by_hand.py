"""The op repo of the random histories: the changes that people make to it, and its jobs as one would type them.

A kernel may USE a name, which a shared header must DEFINE. So two changes can each be sound, and break together.
"""

import re
import subprocess
from functools import cache

from support.repo import QUICK_TEST

OPS = ("add", "mul", "relu")
HEADER = "common/names.h"
_INCLUDE = f'#include "../../../../{HEADER}"'
_NAMES_ARE_DEFINED = r"""
for name in $(sed -n 's/^USE //p' "out/lib$1.so"); do
    grep -qx "DEFINE $name" "out/lib$1.so" || echo WRONG >> "out/lib$1.so"
done
if [ "$WIDE" ] && grep -q NARROW "out/lib$1.so"; then echo WRONG >> "out/lib$1.so"; fi
"""
_STYLE = "! grep -rq UGLY docs"


def begin(repo):
    """At first only one op includes the header, so that a merge can make an op depend on it."""
    repo.write({HEADER: "DEFINE first\n", "check.sh": _NAMES_ARE_DEFINED + QUICK_TEST})
    repo.append(repo.kernel(OPS[0]), f"{_INCLUDE}\nUSE first")
    repo.configure(pools={"cpu": {"device": "ascend", "cards": {"wait": 2}}})


def begin_with_steps_and_variants(repo):
    begin(repo)
    repo.write({"docs/first.md": "words\n"})
    repo.configure(
        steps={"style": {"run": _STYLE, "inputs": ["docs/**"]}},
        ops={"mul": {"variants": {"usual": {}, "wide": {"env": {"WIDE": "1"}}}}},
    )


def _add_source(repo, op, tag, text):
    """A file of its own, which conflicts with no other change."""
    repo.write({repo.kernel(op).replace(f"{op}.asc", f"{tag}.asc"): f"{text}\n"})


def _rewrite_sources(repo, op, pattern, replacement):
    for path in repo.root.glob(f"applications/llm/{op}/*/*.asc"):
        path.write_text(re.sub(pattern, replacement, path.read_text()))


def _name(repo):
    return (repo.root / HEADER).read_text().split()[-1]


def edit(repo, op, tag):
    _add_source(repo, op, tag, f"// {tag}")


def edit_the_same_line(repo, op, tag):
    repo.append(repo.kernel(op), f"// {tag}")


def spoil(repo, op, tag):
    _add_source(repo, op, tag, "WRONG")


def spoil_the_build(repo, op, tag):
    _add_source(repo, op, tag, "#error")


def spoil_one_variant(repo, op, tag):
    _add_source(repo, "mul", tag, "NARROW")


def spoil_the_style(repo, op, tag):
    repo.write({f"docs/{tag}.md": "UGLY\n"})


def spoil_and_excuse(repo, op, tag):
    spoil(repo, op, tag)
    repo.configure(known_failures=[{"op": op, "test": "*", "reason": tag, "until": "2999-01-01"}])


def mend(repo, op, tag):
    _rewrite_sources(repo, "*", "WRONG|NARROW|#error", f"// mended by {tag}")
    for path in repo.root.glob("docs/*.md"):
        path.write_text("words\n")
    _rewrite_sources(repo, "*", r"USE \w+", f"USE {_name(repo)}")


def use_the_name(repo, op, tag):
    _add_source(repo, op, tag, f"{_INCLUDE}\nUSE {_name(repo)}")


def rename(repo, op, tag):
    _rewrite_sources(repo, "*", f"USE {_name(repo)}\n", f"USE {tag}\n")
    repo.write({HEADER: f"DEFINE {tag}\n"})


def write_documents(repo, op, tag):
    repo.write({f"docs/{tag}.md": "words\n"})


def add_a_stray_test(repo, op, tag):
    """It fails, and no job would run it."""
    repo.write({f"tests/stray/test_{tag}.py": "def test_it():\n    assert False\n"})


class Typist:
    """Types each op's two commands, and the step's, in a full checkout. It asks npuci nothing."""

    def __init__(self, origin, folder):
        self._origin = origin
        self._folder = folder
        self.results = cache(self._results)

    def merge(self, base, head):
        """The tree of the merge, or None if they conflict."""
        done = subprocess.run(
            ["git", "merge-tree", "--write-tree", base, head], cwd=self._origin.root, capture_output=True
        )
        return None if done.returncode else done.stdout.decode().strip()

    def failing(self, tree):
        return [op for op, (passed, _) in self.results(tree).items() if not passed]

    def broken_by(self, base, tree):
        """The ops that fail in the tree, of those whose build the change from `base` makes any different."""
        return [op for op in self.failing(tree) if self.results(tree)[op] != self.results(base)[op]]

    def _results(self, tree):
        """For each op: whether it passes, and what was built. The step counts as an op that builds its files."""
        folder = self._folder / tree
        folder.mkdir(parents=True)
        jobs = "; ".join(f"sh build.sh {op} arch22 && sh check.sh {op} junit.xml && echo {op}" for op in OPS)
        jobs = f"export WIDE=1; {jobs}; {_STYLE} && echo style; grep -r . docs | sort > out/libstyle.so"
        unpack = f"git -C '{self._origin.root}' archive {tree} | tar -x"
        passed = subprocess.run(f"{unpack}; {jobs}", shell=True, cwd=folder, capture_output=True, text=True).stdout
        return {op: (op in passed.split(), (folder / f"out/lib{op}.so").read_text()) for op in (*OPS, "style")}
