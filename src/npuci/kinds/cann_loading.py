"""Knows the repo-wide files of CANN's op repos that every op builds, but that few tests load on a card."""

from __future__ import annotations

from collections.abc import Iterable

from npuci.kinds.base import Sources
from npuci.kinds.cann_tables import changed_prototypes
from npuci.repo.patterns import matcher

# The plugins turn ONNX or TensorFlow models into graphs, which no example or system test does.
_PLUGINS = ("common/src/framework", "**/framework/*_plugin.cpp")
_OF_FORGES = (".gitcode", ".gitee", ".github")
_NEVER_LOADED = matcher((*_PLUGINS, *_OF_FORGES, "torch_extension/tests", "scripts/opgen"))
_TORCH_EXTENSION = matcher(("torch_extension",))
_PROTOTYPES = matcher(("common/*/op_graph/*_proto*.h",))
_END_TO_END_CASES = "**/tests/st/**/ttk_e2e_*.csv"
_GRAPH_CODE = ("**/op_host/*_def.cpp", "**/op_graph", "**/examples/**/test_geir_*.cpp")


def card_users_of(path: str, before: Sources, after: Sources) -> set[str] | None:
    """Returns the files of the ops that load a changed file on a card, or None for a file that any op may load."""
    if _NEVER_LOADED.match(path):
        return set()
    if _TORCH_EXTENSION.match(path):
        return set(after.tree.glob(_END_TO_END_CASES))
    if _PROTOTYPES.match(path) and (types := changed_prototypes(path, before.tree, after.tree)) is not None:
        return _naming(types, after) - {path}
    return None


def _naming(types: Iterable[str], sources: Sources) -> set[str]:
    """Returns the files that define one of the op types, or may put it in a graph."""
    if not (names := "|".join(sorted(types))):
        return set()
    files = [file for pattern in _GRAPH_CODE for file in sources.tree.glob(pattern) if not sources.ignored(file)]
    return sources.containing(files, rf"\b(?:{names})\b".encode())
