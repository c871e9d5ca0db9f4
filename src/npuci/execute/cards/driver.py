"""Finds the driver's files on this host, and knows which of them each chip needs in a container."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from npuci.config.pool import CardSettings
from npuci.errors import InfrastructureError
from npuci.execute.cards.inventory import Card
from npuci.execute.environments.base import Access
from npuci.execute.environments.host import version_in

_VERSION_FILE = "/usr/local/Ascend/driver/version.info"
_LIBRARIES = "/usr/local/Ascend/driver/lib64"
# Not all of /usr/local/Ascend, which would hide the image's toolkit.
_MOUNTS = (_LIBRARIES, _VERSION_FILE, "/usr/local/dcmi", "/usr/local/bin/npu-smi", "/etc/ascend_install.info")


@dataclass(frozen=True)
class Family:
    """Describes chips that need the same device nodes and mounts."""

    name: str
    socs: str  # regular expressions for the start of a target's SoC,
    chips: str  # and for npu-smi's name
    nodes: tuple[str, ...] = ("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")
    optional_nodes: tuple[str, ...] = ()
    mounts: tuple[str, ...] = _MOUNTS  # those that exist


_FAMILIES = (
    Family("Atlas A2", "ascend910b", r"(Ascend ?)?910B"),
    Family("Atlas A3", "ascend910_93", r"Ascend910(_93|$)"),
    Family(
        "Ascend 950",
        "ascend950|ascend910_95",
        r"(Ascend ?)?(950|910_95)",
        nodes=("/dev/davinci_manager", "/dev/hisi_hdc"),
        optional_nodes=("/dev/ummu", "/dev/uburma"),
        mounts=(*_MOUNTS, *(f"/usr/lib64/{x}" for x in ("libummu*", "liburma*", "urma", "libnl*")), "/usr/bin/urma_*"),
    ),
    Family("Ascend 310P", "ascend310p", r"(Ascend ?)?310P"),
    Family("Ascend 310B", "ascend310b", r"(Ascend ?)?310B"),
)
_UNKNOWN = Family("", "", "")


def family(card: Card) -> Family:
    return next((one for one in _FAMILIES if re.match(one.chips, card.name)), _UNKNOWN)


def in_pool(card: Card, settings: CardSettings) -> bool:
    named = not settings.chips or any(fnmatchcase(card.name, pattern) for pattern in settings.chips)
    return named and (not settings.ids or card.id in settings.ids)


def suits(card: Card, soc: str, settings: CardSettings) -> bool:
    """Return whether the card runs kernels for the SoC. A chip or SoC that npuci does not know suits any."""
    wanted = next((one for one in _FAMILIES if re.match(one.socs, soc.lower())), None)
    return in_pool(card, settings) and (bool(settings.chips) or not wanted or family(card) in (wanted, _UNKNOWN))


def root() -> Path:
    """Return `/`, or NPUCI_DRIVER_ROOT on a host whose driver and device nodes lie elsewhere."""
    return Path(os.environ.get("NPUCI_DRIVER_ROOT") or "/").absolute()


def has_nodes() -> bool:
    return bool(_found(["/dev/davinci[0-9]*"]))


def find_smi() -> str | None:
    """Find npu-smi, also in the driver's own folders, which a service's PATH may lack."""
    folders = [os.environ.get("PATH", os.defpath), str(root() / "usr/local/bin"), str(root() / "usr/local/sbin")]
    return shutil.which("npu-smi", path=os.pathsep.join(folders))


def installed_version() -> str:
    with suppress(OSError):
        return version_in((root() / _VERSION_FILE[1:]).read_text(errors="replace"))
    return ""


def access(card: Card, settings: CardSettings) -> Access:
    """Return what a container needs to use the card. All that the pool names must exist; some defaults need not."""
    kind = family(card)
    own = [f"/dev/davinci{chip.physical_id}" for chip in card.chips]
    shared = kind.nodes if settings.nodes is None else settings.nodes
    for path in (*own, *shared, *(settings.mounts or ())):
        if not _found([path]):
            raise InfrastructureError(
                f"{root() / path[1:]} does not exist, and a container needs it for card {card.id}. Check that the "
                "driver is loaded, or correct the pool's 'cards.nodes' and 'cards.mounts'."
            )
    others = _found([*shared, *(kind.optional_nodes if settings.nodes is None else ())])
    below = _found(f"{path}/*" for path, source in others.items() if source.is_dir())
    nodes = {
        path: source
        for path, source in (others | below).items()
        if not source.is_dir() and not re.fullmatch(r"/dev/davinci\d+", path)  # a wildcard must not add other cards
    }
    return Access(_found(own) | nodes, _found(kind.mounts if settings.mounts is None else settings.mounts))


def lacks_libraries(settings: CardSettings) -> str:
    """Return the path of the driver's libraries, if containers would not get them."""
    return _LIBRARIES if settings.mounts is None and not _found([_LIBRARIES]) else ""


def _found(patterns: Iterable[str]) -> dict[str, Path]:
    top = root()
    paths = (path for pattern in patterns for path in sorted(top.glob(pattern.strip("/"))))
    return {f"/{path.relative_to(top)}": path for path in paths if path.exists()}
