"""Knows the repo-wide files of CANN's op repos that every op builds, but that few tests load on a card."""

from __future__ import annotations

import re
from collections.abc import Iterable

from npuci.kinds.base import Sources
from npuci.kinds.cann_name_lists import changed_members
from npuci.kinds.cann_tables import changed_prototypes
from npuci.repo.patterns import matcher

# The plugins turn ONNX or TensorFlow models into graphs, which no example or system test does.
_PLUGINS = ("common/src/framework", "**/framework/*_plugin.cpp")
_OF_FORGES = (".gitcode", ".gitee", ".github")
# A job installs a vendor's package from a .run file, which it does not ask for help. Only the build checks versions.
_OF_OTHER_INSTALLS = ("scripts/package/*/rpm_deb", "scripts/package/**/help.info", "version.info", "version.cmake")
_NEVER_LOADED = matcher((*_PLUGINS, *_OF_FORGES, *_OF_OTHER_INSTALLS, "torch_extension/tests", "scripts/opgen"))
_EXPERIMENT = re.compile(r"experimental/[^/]+(?=/)")
_PROTOTYPES = matcher(("common/*/op_graph/*_proto*.h",))
_DEVICE_TILING = "common/src/tiling_sink"  # a library of its own, for the ops that tile on the card's AI CPU
_END_TO_END_CASES = "**/tests/st/**/ttk_e2e_*.csv"
_GRAPH_CODE = ("**/op_host/*_def.cpp", "**/op_graph", "**/examples/**/test_geir_*.cpp")


def card_users_of(path: str, before: Sources, after: Sources) -> set[str] | None:
    """Returns the files of the ops that load a file on a card, or None for a file that any op may load."""
    if _NEVER_LOADED.match(path):
        return set()
    if _is_of_torch_extension(path, before, after):
        return set(after.tree.glob(_END_TO_END_CASES))
    if _PROTOTYPES.match(path) and (types := changed_prototypes(path, before.tree, after.tree)) is not None:
        return _naming(types, after) - {path}
    if path.startswith(f"{_DEVICE_TILING}/") and (types := _tiled_on_device(before) | _tiled_on_device(after)):
        return {file for file in _naming(types, after) if not _PROTOTYPES.match(file)}
    if path.startswith("cmake/") and path.endswith(".cmake"):
        return _listed_ops(path, before, after)
    return None


def scan_device_tiling(source: bytes) -> list[str]:
    """Gives the op types for which a file registers a tiling function on the device."""
    return [name.decode() for name in re.findall(rb"(?m)^\s*DEVICE_IMPL_OP_OPTILING\(\s*(\w+)", source)]


def _tiled_on_device(sources: Sources) -> set[str]:
    return set().union(*sources.scan(sources.files(_DEVICE_TILING), scan_device_tiling).values())


def _is_of_torch_extension(path: str, *projects: Sources) -> bool:
    """Tells whether the file is of the repo's extension, or of an experimental one that holds no op.

    A category's `__init__.py` gathers its ops' parts of the extension.
    """
    trees = [sources.tree for sources in projects]
    category, _, name = path.partition("/")
    if name == "__init__.py" and any(tree.glob(f"{category}/*/torch_extension") for tree in trees):
        return True
    if not (match := _EXPERIMENT.match(path)):
        return path.startswith("torch_extension/")
    files = (file for tree in trees for file in tree.under(match[0]))
    return any(f"{match[0]}/setup.py" in tree for tree in trees) and not any("/op_" in file for file in files)


def _listed_ops(path: str, before: Sources, after: Sources) -> set[str] | None:
    """Returns the definitions of the ops that joined or left a list of ops, if the file has no other change.

    That counts as an edit of those ops' own CMake files. A name that no folder has is of an op that is yet to come.
    """
    if not (lists := changed_members(path, before, after)):
        return None
    trees = before.tree, after.tree
    folders: dict[str, set[str]] = {}
    for folder in {*before.tree.folders, *after.tree.folders}:
        folders.setdefault(folder.rpartition("/")[2], set()).add(folder)

    def definitions(name: str) -> set[str]:
        files = (file for folder in folders.get(name, ()) for tree in trees for file in tree.under(f"{folder}/op_host"))
        return {file for file in files if file.endswith("_def.cpp")}

    found: set[str] = set()
    for members in lists:
        is_of_ops = 2 * sum(map(bool, map(definitions, members.kept))) > len(members.kept)
        if not is_of_ops or any(name in folders and not definitions(name) for name in members.changed):
            return None
        found.update(*map(definitions, members.changed))
    return found


def _naming(types: Iterable[str], sources: Sources) -> set[str]:
    """Returns the files that define one of the op types, or may put it in a graph."""
    if not (names := "|".join(sorted(types))):
        return set()
    files = [file for pattern in _GRAPH_CODE for file in sources.tree.glob(pattern) if not sources.ignored(file)]
    return sources.containing(files, rf"\b(?:{names})\b".encode())
