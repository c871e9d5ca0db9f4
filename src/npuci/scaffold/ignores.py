"""Chooses what `init` ignores: documents, licences, the forges' own files and templates of tests, but no other code."""

from __future__ import annotations

import re

from npuci.repo.naming import is_test
from npuci.repo.patterns import matcher
from npuci.repo.references import scanner_in
from npuci.repo.tree import Tree

_DOCUMENTS = ("docs/**", "**/*.md")
# No build or test reads these. They are listed only where the repo has them.
_IF_PRESENT = (
    *("**/docs", "LICENSE", "NOTICE", "OAT.xml", "Third_Party_*", "classify_rule.yaml", ".gitignore", ".clang-format"),
    *(".pre-commit-config.yaml", ".github", ".gitcode", ".gitea", ".forgejo", ".gitee", ".gitlab", ".gitlab-ci.yml"),
    "Jenkinsfile.npuci",
)
_TEMPLATE = re.compile(r"[^{]*?/(?:(?:[\w-]*-)?templates?/|(?=[^/]*\{))")  # its tests are there to be copied, not run
_NEVER_CODE = (".gif", ".jpg", ".pdf", ".png", ".po", ".rst", ".svg", ".yaml", ".yml")


def propose_ignores(tree: Tree, coming: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, str]]:
    """Return the patterns, and the usual ones that were left out, each with a source file that it would have hidden.

    `coming` are the files that `init` is about to write.
    """
    patterns: list[str] = []
    spared: dict[str, str] = {}
    for usual in (*_DOCUMENTS, *_IF_PRESENT):
        known = matcher((*patterns, *spared)).match
        files = [file for file in tree.glob(usual) if not known(file)]
        if source := next((file for file in files if scanner_in(tree, file)), None):
            spared[usual] = source
            suffixes = (suffix for suffix in _NEVER_CODE if any(file.endswith(suffix) for file in files))
            patterns += [f"{usual.removesuffix('/**')}/**/*{suffix}" for suffix in suffixes]
        elif files or usual in _DOCUMENTS or any(map(matcher((usual,)).match, coming)):
            patterns.append(usual)
    folders = {test: found[0] for test in tree.paths if is_test(test) and (found := _TEMPLATE.match(test))}
    patterns += sorted({f"{at}**/test_*" if "/test_" in test else f"{at}**/*_test.*" for test, at in folders.items()})
    uncovered = [path for path in coming if not matcher(tuple(patterns)).match(path)]
    return (*patterns, *uncovered), spared
