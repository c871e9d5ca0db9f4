"""Finds ops in any layout. Something is an op only on evidence: a kernel, a registration, or a test of its name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath
from posixpath import dirname

from npuci.kinds.base import Sources
from npuci.repo.comments import text_of
from npuci.repo.naming import folders_of_test, is_test, plain, subject_of
from npuci.repo.patterns import all_above, folders_above
from npuci.repo.references import C_SUFFIXES, HEADER_SUFFIXES, is_test_file

PARTS = ("op_host", "op_kernel")
# A kernel or a registration, in Python and in C++.
_IN_PYTHON = (
    rb"(?m)^[ \t]*@(?:triton|tilelang|asc|pypto(?:\.frontend)?)\.jit\b"
    rb"""|^[ \t]*[@\w.]*\b(?:custom_op|triton_op)\(\s*["']"""
)
_IN_CPP = rb'(?m)^[^/*"\n]*(?:"[^"\n]*"[^/*"\n]*)*(?:__global__|OP_ADD\()'  # outside comments and strings
_NOT_THE_PRODUCT = re.compile(
    r"(?:^|/)(?:\.[^/]+|tests?|docs?|benchmarks?|scripts|tools|third_party|3rdparty|3rd|templates?|stubs?)/|\{"
)
_EXAMPLE = re.compile(r"(?:^|/)(?:examples?|samples?|tutorials?)/")
_SHARED = re.compile(
    r"(?:^|[/_])(?:common|utils?|helpers?|registry|conftest|setup|__init__|__main__)(?:/|\.\w+$)"
    r"|(?:^|/)register_\w*ops\.\w+$"
)
_MOST_OPS_WITHIN = 2  # a folder that holds more is a library of ops
_HOLDS_OPS = re.compile(r"(?:^|/)(?:ops|operators|kernels)/")
_NAMES_NO_OP = re.compile(
    r"|ops?\d*|op_?api|kernels?(?:_impl\w*)?|host|c?src|lib|include|python|(?:mx)?(?:fp|bf|int)\d+|ascend\d\w*"
)


def find_ops(sources: Sources, files: Sequence[str], known: Collection[str]) -> dict[str, bool]:
    """Find the ops among `files`, beside those at the paths `known`.

    Each op's path is returned with whether it is certain. One that has only a test of its name is a guess.
    Examples count only if nothing else is found.
    """
    subjects = (name for test in filter(is_test, files) for name in (subject_of(test), *folders_of_test(test)))
    tested = {plain(name.rpartition("/")[2]) for name in subjects}
    code = [file for file in files if file.endswith((*C_SUFFIXES, ".py")) and not is_test_file(file)]
    code = [file for file in code if not _NOT_THE_PRODUCT.search(file) and not _is_shared(file, tested)]
    found = _with_evidence(sources, [file for file in code if not is_example(file)], tested, known)
    return found or _with_evidence(sources, code, tested, known)


def is_example(path: str) -> bool:
    """Tell whether a file lies in a folder of examples."""
    return bool(_EXAMPLE.search(path))


def _with_evidence(sources: Sources, code: Sequence[str], tested: set[str], known: Collection[str]) -> dict[str, bool]:
    """Find the ops in this code. A test's name counts only within a folder such as ops/, or one largely of ops."""
    python = {file for file in code if file.endswith(".py")}
    proven = sources.containing(python, _IN_PYTHON) | sources.containing(set(code) - python, _IN_CPP)
    proven.update(file for file in code if file.endswith(".asc"))
    places = _places(sources, code, tested)
    compiled = {place for file, place in places.items() if not file.endswith(HEADER_SUFFIXES)}
    certain = compiled.intersection(map(places.get, proven))
    certain -= {place.replace("_kernel.", "_host.") for place in certain if "_kernel." in place}  # one op, not two
    definitions = sources.containing(proven - python, rb"\bOP_ADD\(")
    certain -= _libraries(sources, certain, Counter(places.get(file, "") for file in definitions), tested)
    implementing = set(_implementing_namesakes(sources, (python & compiled) - certain))
    certain |= implementing - bindings_among(implementing, certain - python)
    named = {place for place in compiled if plain(PurePosixPath(place).stem) in tested} - certain
    named -= bindings_among({place for place in named - python if sources.tree.is_file(place)}, certain)
    named -= _only_namesakes(sources, named & python, certain)
    with_torch = sources.containing(named, rb"(?m)^[ \t]*(?:import|from)[ \t]+torch")
    sure, others = Counter(map(dirname, (*certain, *known))), Counter(map(dirname, compiled - certain))
    homes = {folder for folder, count in sure.items() if 2 * count >= others[folder]}
    around = all_above(certain | named)
    guessed = (
        place
        for place in named - around
        if _may_name_op(PurePosixPath(place).stem)
        and (
            _HOLDS_OPS.search(place)
            or (place.rpartition("/")[0] in homes and (place in with_torch or not place.endswith(".py")))
        )
    )
    return dict(sorted((dict.fromkeys(guessed, False) | dict.fromkeys(certain, True)).items()))


def bindings_among(guesses: Collection[str], certain: Collection[str]) -> set[str]:
    """Find the files that only hand a certain op to PyTorch, since they have its name, with or without `npu_`."""
    names = {path: plain(PurePosixPath(path).stem.removeprefix("npu_")) for path in (*guesses, *certain)}
    taken = {names[path] for path in certain}
    return {path for path in guesses if names[path] in taken}


def scan_implemented(source: bytes) -> list[str]:
    """List the plain names of the ops to which a Python module gives an implementation."""
    calls = r"""(?m)^[ \t]*[@\w.]*\bimpl\(\s*(?:\w+\s*,\s*)?["'](?:\w+::)?(\w+)"""
    return sorted(set(map(plain, re.findall(calls, text_of(source)))))


def _implementing_namesakes(sources: Sources, modules: Collection[str]) -> Iterator[str]:
    """Yield the modules that implement an op of about their own name. Any other only serves ops that lie elsewhere."""
    for module, names in sources.scan(modules, scan_implemented).items():
        own = plain(PurePosixPath(module).stem)
        if any(own in name or name in own for name in names):
            yield module


def _libraries(sources: Sources, places: Collection[str], definitions: Counter[str], tested: set[str]) -> set[str]:
    """Find the folders that hold many ops, or that define many and have no test of their own name."""
    within = Counter(folder for place in places for folder in folders_above(place))
    return {
        place
        for place in places
        if (within[place] > _MOST_OPS_WITHIN and not _has_parts(sources, place))
        or (definitions[place] > _MOST_OPS_WITHIN and plain(PurePosixPath(place).name) not in tested)
    }


def scan_definitions(source: bytes) -> list[str]:
    """List the plain names of a Python module's functions and methods, and `class` if it defines any class."""
    names = re.findall(r"(?m)^[ \t]*def[ \t]+(\w+)|^(class)[ \t]", text_of(source))
    return sorted({plain(function or word) for function, word in names})


def _only_namesakes(sources: Sources, modules: Collection[str], certain: Collection[str]) -> set[str]:
    """Find the modules that have a test's name and are still no op, as they define no function of that name.

    Either they hold classes that cannot be called as a layer is, or the test is that of a certain op of the same name.
    """
    taken = {plain(PurePosixPath(place).stem) for place in certain}
    found = set()
    for module, defined in sources.scan(modules, scan_definitions).items():
        name = plain(PurePosixPath(module).stem)
        is_layer = any(each.startswith("forward") or each == "call" for each in defined)
        is_alike = any(each.startswith(name) or each.endswith(name) for each in defined)
        if not is_layer and name not in defined and ("class" in defined or (name in taken and not is_alike)):
            found.add(module)
    return found


def _has_parts(sources: Sources, folder: str) -> bool:
    return any(sources.files(f"{folder}/{part}") for part in PARTS)


def _is_shared(file: str, tested: Collection[str]) -> bool:
    """Tell whether a file is named as shared code is, as `ops/utils.py` is, though `common/ops/sort.py` is not."""
    *above, rest = _HOLDS_OPS.split(file)
    is_torchs_helper = above and rest.endswith("_helper.py") and plain(PurePosixPath(file).stem) in tested
    return bool(_SHARED.search(rest)) and not is_torchs_helper  # torch has ops such as _cummin_helper


def _places(sources: Sources, code: Sequence[str], tested: Collection[str]) -> dict[str, str]:
    """Map each file to the op that it would be part of.

    That is the folder above its op_host, op_kernel or arch folder, or a folder that it or a test is named after.
    Any other file, and each Python module, stands alone.
    """
    places = {file: folder for file in code if (folder := _above_part(sources, file))}
    folders = set(places.values())
    for file, folder in places.items():  # a folder within an op is an op itself only if a test has its name
        if plain(folder.rpartition("/")[2]) not in tested:
            places[file] = next((outer for outer in folders_above(folder) if outer in folders), folder)
    too_wide = all_above(folders)
    for file in (file for file in code if file not in places):
        stem, above = plain(PurePosixPath(file).stem), list(folders_above(file))
        names = {folder: plain(folder.rpartition("/")[2]) for folder in above if folder not in too_wide}
        named = [at for at, name in names.items() if _may_name_op(name) and (name in stem or name in tested)]
        holders = [folder for folder in above if folder in folders] or ([] if file.endswith(".py") else named)
        if holders or not file.endswith(HEADER_SUFFIXES):
            places[file] = holders[0] if holders else file
    return places


def _above_part(sources: Sources, file: str) -> str:
    *folders, _ = file.split("/")
    depth = next((depth for depth, name in enumerate(folders) if name in PARTS or sources.is_arch(name)), 0)
    while depth > 1 and not _may_name_op(folders[depth - 1]):
        depth -= 1
    return "" if file.endswith(".py") else "/".join(folders[:depth])


def _may_name_op(name: str) -> bool:
    """Tell whether a folder's name says more than what sort of code it holds, or for which type or chip."""
    return not _NAMES_NO_OP.fullmatch(name)
