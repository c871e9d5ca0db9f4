"""Reads npu-smi's output. It has no format for programs, and its tables differ by chip and driver."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

_HEALTH = ("OK", "Warning", "Alarm", "Critical")  # from best to worst; any other word is worse still
_USAGE = re.compile(r"(\d+)\s*/\s*(\d+)")

Row = Sequence[str]
Address = tuple[int, int]  # NPU ID, and chip on that card


@dataclass(frozen=True)
class Chip:
    """Describes one chip or die of a card, as npu-smi lists it."""

    card: int
    number: int
    name: str
    health: str
    used: int  # MB
    physical_id: int  # the N of /dev/davinciN
    logical_id: int = 0  # as ASCEND_RT_VISIBLE_DEVICES counts
    processes: tuple[str, ...] = ()  # each as its id and name


@dataclass(frozen=True)
class Card:
    """Groups a card's chips, or those of them that a job may have. An A3 card and a 310P Duo have two."""

    id: int
    chips: tuple[Chip, ...]

    @property
    def name(self) -> str:
        return self.chips[0].name

    @property
    def seats(self) -> list[str]:
        """Return the name of each chip in the ledger. A card's first chip goes by the card's own id."""
        return [f"{self.id}.{chip.number}" if chip.number else str(self.id) for chip in self.chips]

    @property
    def health(self) -> str:
        states = (chip.health for chip in self.chips)
        return max(states, key=lambda state: _HEALTH.index(state) if state in _HEALTH else len(_HEALTH))

    @property
    def process(self) -> str:
        """Name a process that npu-smi lists on the card, or return ""."""
        return next((f"process {process}" for chip in self.chips for process in chip.processes), "")

    def user(self, idle_bytes: int) -> str:
        """Return who else is on the card, or "". Processes of other containers may show only by their memory."""
        used = max(chip.used for chip in self.chips)
        return self.process or (f"an unlisted process with {used} MB" if used << 20 > idle_bytes else "")


@dataclass(frozen=True)
class Inventory:
    """Lists a host's cards, with the version of their driver."""

    cards: tuple[Card, ...]
    driver: str

    def card(self, number: int) -> Card | None:
        return next((card for card in self.cards if card.id == number), None)

    def latest(self, card: Card) -> Card | None:
        """Return the same chips as this inventory shows them, unless one is missing."""
        numbers, whole = {chip.number for chip in card.chips}, self.card(card.id)
        chips = tuple(chip for chip in whole.chips if chip.number in numbers) if whole else ()
        return Card(card.id, chips) if len(chips) == len(numbers) else None


@dataclass(frozen=True)
class Ids:
    """Holds one row of `npu-smi info -m`, whose columns depend on the chip."""

    physical: int | None
    logical: int | None


def parse_info(text: str, ids: Mapping[Address, Ids] | None = None) -> Inventory:
    """Read `npu-smi info`. Raises ValueError unless the text holds a whole table of chips."""
    lines = [line.strip() for line in text.splitlines()]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("|")]
    if not any("Health" in row for row in rows) or not any(line.startswith("+=") for line in lines):
        raise ValueError("no table of chips")
    if not next(line for line in reversed(lines) if line.startswith(("+", "|"))).startswith("+"):
        raise ValueError("the table is cut short")
    split = next((n for n, row in enumerate(rows) if "Process id" in row), len(rows))
    processes = _processes(rows[split:])
    chips = [replace(c, processes=tuple(processes[c.card, c.number])) for c in _chips(rows[:split])]
    cards: dict[int, list[Chip]] = defaultdict(list)
    for chip in _numbered(chips, ids or {}):
        cards[chip.card].append(chip)
    driver = re.search(r"Version:\s*(\S+)", text)
    return Inventory(tuple(Card(n, tuple(cards[n])) for n in sorted(cards)), driver[1] if driver else "")


def parse_map(text: str) -> dict[Address, Ids]:
    """Read `npu-smi info -m`. Any other text gives no rows."""
    ids = {}
    columns: list[str] = []
    for line in text.splitlines():
        if "Chip Name" in line:
            columns = re.findall(r"NPU ID|Slot ID|Chip (?:ID|Logic ID|Phy-ID)", line)
        row = {name: int(word) for name, word in zip(columns, line.split(), strict=False) if word.isdecimal()}
        if "NPU ID" in row and "Mcu" not in line:
            ids[row["NPU ID"], row.get("Chip ID", 0)] = Ids(row.get("Chip Phy-ID"), row.get("Chip Logic ID"))
    return ids


def parse_health(text: str) -> list[str]:
    """Return the codes and messages of `npu-smi info -t health`. A line without a key continues the one above."""
    found, key = [], ""
    for name, colon, value in (line.partition(":") for line in text.splitlines()):
        key = name.strip() or key
        if colon and key.startswith("Error") and value.strip() != "NA":
            found.append(value.strip())
    return found


def _chips(rows: Sequence[Row]) -> Iterator[Chip]:
    """Yield a chip for each two rows. Their last three cells are alike everywhere, and follow one cell or two."""
    body = [row for row in rows if len(row) >= 3 and "Health" not in row and "Bus-Id" not in row]
    for first, second in zip(body[::2], body[1::2], strict=True):
        card, _, name = " ".join(first[:-2]).partition(" ")
        numbers = [int(word) for word in " ".join(second[:-2]).split()]  # none, the chip, or the chip and its device
        *_, (used, _) = _USAGE.findall(second[-1])
        physical = numbers[1] if len(numbers) > 1 else int(card)
        yield Chip(int(card), numbers[0] if numbers else 0, name.strip(), first[-2], int(used), physical)


def _processes(rows: Sequence[Row]) -> dict[Address, list[str]]:
    processes: dict[Address, list[str]] = defaultdict(list)
    for row in rows:
        if len(row) >= 4 and row[0][:1].isdecimal():
            card, chip, *_ = (*map(int, row[0].split()), 0)
            processes[card, chip].append(f"{int(row[1])} {row[2]}".strip())
    return processes


def _numbered(chips: Sequence[Chip], ids: Mapping[Address, Ids]) -> Iterator[Chip]:
    """Yield the chips with their ids. Where the map has none, logical ids count up in the order of physical ones."""
    known = [(chip, ids.get((chip.card, chip.number), Ids(None, None))) for chip in chips]
    placed = [(chip.physical_id if row.physical is None else row.physical, chip, row) for chip, row in known]
    for rank, (physical, chip, row) in enumerate(sorted(placed, key=lambda entry: entry[0])):
        yield replace(chip, physical_id=physical, logical_id=rank if row.logical is None else row.logical)
