"""Checks that the tests loaded this run's build, and not a file of the same name from elsewhere."""

from __future__ import annotations

import hashlib
import re
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from npuci.execute.cache.store import Manifest, Store

SHARED_LIBRARY = re.compile(r"\.so(?:\.\d+)*$")


def built_libraries(artifacts: Manifest, store: Store) -> dict[str, set[str]]:
    """Returns by file name the digests of the artifacts' libraries and Python modules, and of libraries in wheels."""
    libraries = defaultdict(set)
    for path, entry in artifacts.items():
        if entry.kind != "file":
            continue
        if SHARED_LIBRARY.search(path) or path.endswith(".py"):
            libraries[PurePosixPath(path).name].add(entry.digest)
        elif path.endswith(".whl"):
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(store.require(entry.digest)) as wheel:
                for name in filter(SHARED_LIBRARY.search, wheel.namelist()):
                    with wheel.open(name) as member:
                        digest = hashlib.file_digest(member, "sha256")  # type: ignore[call-overload]
                    libraries[PurePosixPath(name).name].add(digest.hexdigest())
    return dict(libraries)


def built_packages(artifacts: Manifest) -> list[str]:
    """Returns the top-level folders that built libraries lie in, which Python may import as packages."""
    return sorted({path.partition("/")[0] for path in artifacts if "/" in path and SHARED_LIBRARY.search(path)})


def impostors(loaded: Mapping[str, str], libraries: Mapping[str, set[str]]) -> list[str]:
    return [path for path, digest in loaded.items() if digest not in libraries.get(PurePosixPath(path).name, {digest})]
