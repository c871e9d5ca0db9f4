"""Which lines and tiling keys a job's tests ran, and which of the changed lines they did not."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from npuci.evidence.base import Remains, Sort
from npuci.evidence.coverage_files import RECORDS, REPORTS, Files, merged, read_record, read_report

_MOST_SOURCE_LINES = 150  # that a result keeps
_CONTEXT = 2  # lines around one that did not run
_LONGEST_LINE = 200
_NOTABLE_FALL = 0.05


@dataclass(frozen=True)
class Line:
    """A line of one of the repo's files."""

    file: str
    line: int


@dataclass(frozen=True)
class SourceLine:
    """A line as an op's page shows it."""

    line: int
    text: str
    ran: bool | None  # None if it holds no statement
    changed: bool


@dataclass(frozen=True)
class Coverage:
    """What ran. A step gives only `files`, and `located` adds the rest."""

    files: Files
    changed: int = 0  # lines that hold a statement
    unreached: tuple[Line, ...] = ()  # those of them that did not run
    source: tuple[tuple[str, tuple[SourceLine, ...]], ...] = ()  # around lines that did not run, changed ones first

    @property
    def ran(self) -> int:
        return sum(len(file.ran) for file in self.files.values())

    @property
    def lines(self) -> int:
        return self.ran + sum(len(file.missed) for file in self.files.values())

    @property
    def share(self) -> float:
        return self.ran / max(1, self.lines)

    @property
    def unreached_ranges(self) -> Iterator[tuple[str, int, int]]:
        """Each run of neighbouring lines, as its file, its first line and its last."""
        runs = itertools.groupby(enumerate(self.unreached), lambda pair: (pair[1].file, pair[1].line - pair[0]))
        for (file, _), run in runs:
            lines = [place.line for _, place in run]
            yield file, lines[0], lines[-1]

    @property
    def unreached_in_words(self) -> str:
        places = []
        for file, ranges in itertools.groupby(self.unreached_ranges, lambda found: found[0]):
            numbers = (f"{first}-{last}" if last > first else str(first) for _, first, last in ranges)
            places.append(f"{file}:{','.join(numbers)}")
        return f"{len(self.unreached)} of {self.changed}: {' '.join(places)}"

    def located(
        self, sources: Collection[str], changed: Mapping[str, Sequence[int]], read: Callable[[str], bytes]
    ) -> Coverage:
        """Keep only the job's own `sources`, under their paths in the repo, and set the changed lines against them."""
        files = merged((path, file) for name, file in self.files.items() if (path := _among(name, sources)))
        count = sum(len({*file.ran, *file.missed}.intersection(changed.get(path, ()))) for path, file in files.items())
        unreached = tuple(
            Line(path, line)
            for path, file in files.items()
            for line in sorted({*file.missed} & {*changed.get(path, ())})
        )
        missed = (
            Line(path, line) for path in sorted(files, key=lambda p: p not in changed) for line in files[path].missed
        )
        shown: dict[str, set[int]] = {}
        for place in itertools.chain(unreached, missed):
            if sum(map(len, shown.values())) >= _MOST_SOURCE_LINES:
                break
            shown.setdefault(place.file, set()).update(range(place.line - _CONTEXT, place.line + _CONTEXT + 1))
        source = tuple(
            (path, _excerpt(read(path), numbers, dict(files[path].lines), changed.get(path, ())))
            for path, numbers in shown.items()
        )
        return Coverage(files, count, unreached, source)


def _among(name: str, sources: Collection[str]) -> str:
    """The source that a report means. It may name it from another folder, or name a copy that was installed."""
    if name in sources:
        return name
    endings = ("/".join(name.split("/")[start:]) for start in range(1, name.count("/")))
    fitting = [path for path in sources if path.endswith(f"/{name}")]
    return fitting[0] if len(fitting) == 1 else next((ending for ending in endings if ending in sources), "")


def _excerpt(
    content: bytes, numbers: set[int], ran: Mapping[int, bool], changed: Sequence[int]
) -> tuple[SourceLine, ...]:
    lines = enumerate(content.decode("utf-8-sig", errors="replace").split("\n"), 1)
    return tuple(
        SourceLine(number, text.rstrip()[:_LONGEST_LINE], ran.get(number), number in changed)
        for number, text in lines
        if number in numbers
    )


class _CoverageSort(Sort[Coverage]):
    name = "coverage"
    holds = Coverage

    def read(self, remains: Remains) -> Coverage | None:
        recorded = (part for record in remains.find(f"{RECORDS}/*") for part in read_record(record))
        reported = (part for report in remains.find(REPORTS) for part in read_report(report))
        files = merged(itertools.chain(recorded, reported))
        return Coverage(files) if files else None

    def merge(self, parts: Sequence[Coverage]) -> Coverage:
        return Coverage(merged(pair for part in parts for pair in part.files.items()))

    def compare(self, now: Coverage, on_main: Coverage) -> str:
        if on_main.share - now.share < _NOTABLE_FALL:
            return ""
        return f"Its tests run {now.share:.0%} of its lines, and {on_main.share:.0%} on main."

    def describe(self, value: Coverage) -> str:
        keys = [ran for file in value.files.values() for _, ran in file.keys]
        text = f"{value.ran} of {value.lines} lines ({value.share:.0%})"
        text += f", {sum(keys)} of {len(keys)} tiling keys" if keys else ""
        return text + (
            f", {value.changed - len(value.unreached)} of {value.changed} changed lines" if value.changed else ""
        )


COVERAGE = _CoverageSort()
