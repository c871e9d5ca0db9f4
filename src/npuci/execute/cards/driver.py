"""Finds the driver's files on this host, and knows which of them each chip needs in a container."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from npuci.config.pool import CardSettings
from npuci.errors import InfrastructureError
from npuci.execute.cards.inventory import Card, Inventory
from npuci.execute.cards.share import within_share
from npuci.execute.environments.base import Access
from npuci.execute.environments.host import version_in

VERSION_FILE = "/usr/local/Ascend/driver/version.info"
_LIBRARIES = "/usr/local/Ascend/driver/lib64"
# Not all of /usr/local/Ascend, which would hide the image's toolkit.
_MOUNTS = (_LIBRARIES, VERSION_FILE, "/usr/local/dcmi", "/usr/local/bin/npu-smi", "/etc/ascend_install.info")


@dataclass(frozen=True)
class Family:
    """Describes chips that need the same device nodes and mounts."""

    name: str
    socs: str  # regular expressions for the start of a target's SoC,
    chips: str  # and for npu-smi's name
    nodes: tuple[str, ...] = ("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")
    optional_nodes: tuple[str, ...] = ()
    mounts: tuple[str, ...] = _MOUNTS  # those that exist
    ring: int = 0  # chips whose links a job cannot leave, where a host may have two such groups
    shared_card: bool = False  # whether each chip of a card can serve another job


_FAMILIES = (
    Family("Atlas A2", "ascend910b", r"(Ascend ?)?910B\d", ring=8),
    Family("Atlas A3", "ascend910_93", r"Ascend910(_93|$)", shared_card=True),
    Family("Ascend 910", "ascend910(a?$|pr)", r"(Ascend ?)?910(Pro|Premium)?[AB]$", ring=4),
    Family(
        "Ascend 950",
        "ascend950|ascend910_95",
        r"(Ascend ?)?(950|910_95)",
        nodes=("/dev/davinci_manager", "/dev/hisi_hdc"),
        optional_nodes=("/dev/ummu", "/dev/uburma"),
        mounts=(
            *_MOUNTS,
            *(f"/usr/lib64/{name}" for name in ("libummu*", "liburma*", "urma", "libnl*")),
            *("/usr/bin/urma_*", "/usr/local/Ascend/driver/topo", "/etc/hccl_rootinfo.json"),
        ),
    ),
    Family("Ascend 310P", "ascend310p", r"(Ascend ?)?310P"),
    Family("Ascend 310B", "ascend310b", r"(Ascend ?)?310B"),
)
_UNKNOWN = Family("", "", "")


def family(chip: str) -> Family:
    return next((one for one in _FAMILIES if re.match(one.chips, chip)), _UNKNOWN)


def pool_cards(inventory: Inventory, settings: CardSettings) -> list[Card]:
    """Return the cards that the pool names, as far as they are within npuci's share of the host."""
    return [
        card
        for card in map(within_share, inventory.cards)
        if card.chips
        and (not settings.chips or any(fnmatchcase(card.name, pattern) for pattern in settings.chips))
        and (not settings.ids or card.id in settings.ids)
    ]


def suits(card: Card, soc: str) -> bool:
    """Return whether the card is known to run kernels for the SoC. One for another chip fails as a broken card does."""
    return family(card.name) is next((one for one in _FAMILIES if re.match(one.socs, soc.lower())), None)


def for_one_job(card: Card) -> list[Card]:
    """Split the card into what a job of one card gets."""
    return [Card(card.id, (chip,)) for chip in card.chips] if family(card.name).shared_card else [card]


def rings(cards: Sequence[Card], count: int) -> list[list[Card]]:
    """Group the cards so that a job of `count` can use any of one group. Only a larger job spans two rings."""
    groups: dict[int, list[Card]] = {}
    for card in cards:
        size = family(card.name).ring
        groups.setdefault(card.chips[0].physical_id // size if 1 < count <= size else 0, []).append(card)
    return list(groups.values())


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
        return version_in((root() / VERSION_FILE[1:]).read_text(errors="replace"))
    return ""


def access(card: Card, settings: CardSettings) -> Access:
    """Return what a container needs to use the card. All that the pool names must exist; some defaults need not."""
    kind = family(card.name)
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
