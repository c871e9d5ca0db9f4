"""Writes the pages and their assets, and no more of them than a run changed."""

from __future__ import annotations

import functools
import json
import zlib
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from npuci import __version__
from npuci.analysis.blame import Blame
from npuci.errors import shortened
from npuci.evidence.slowdown import Sensitivity
from npuci.files import write_atomic
from npuci.history.queries import Queries
from npuci.report.dashboard import formats
from npuci.report.dashboard.grid import Grid, read_grid
from npuci.report.dashboard.index import index_context
from npuci.report.dashboard.names import page_link, page_name
from npuci.report.dashboard.op_page import op_context
from npuci.results.measurements import format_microseconds
from npuci.results.model import NO_TARGET

HERE = Path(__file__).parent
ASSETS = "assets"
DRAWN = "drawn.json"  # the pages' design, and the result that each op's page shows


def draw(
    reports: Path, history: Queries, ops: Collection[str] | None = None, *, sensitivity: Sensitivity | None = None
) -> None:
    """Write the index, and the pages of `ops` (None: all). A page that is missing or out of date is written too."""
    grid = read_grid(history)
    current, sensitivity = design(), sensitivity or Sensitivity()
    drawn = _read_drawn(reports, current)
    _write_assets(reports, refresh=not drawn)
    common = {"project": reports.resolve().parent.name, "design": current}
    showing = _showing(grid)
    existing = {path.name for path in (reports / "ops").glob("*")}
    asked = set(showing if ops is None else ops)
    for op, results in showing.items():
        name = page_name(op)
        if op in asked or name not in existing or drawn.get(op) != results:
            context = common | op_context(op, grid, history, reports, sensitivity)
            write_atomic(
                reports / "ops" / name, templates().get_template("op.html").render(context, root="../", files="../")
            )
    context = common | index_context(history, grid) | {"blame": Blame(history), "sensitivity": sensitivity}
    page = templates().get_template("index.html").render(context, root="")
    write_atomic(reports / "index.html", page)
    write_atomic(reports / ASSETS / DRAWN, json.dumps({"design": current, "ops": showing}))


def _showing(grid: Grid) -> dict[str, str]:
    """For each op that has results, a text that changes when they or their findings do."""
    showing: dict[str, str] = defaultdict(str)
    for op, entries in grid.entries.items():
        for entry in entries:
            if result := entry.result:
                showing[op] += f"{result.info.id}/{result.id}{entry.css} {result.status} {' '.join(entry.kinds)};"
    return showing


def design() -> str:
    """A checksum of the templates and assets. Pages carry it, so that old pages never meet new scripts."""
    sources = sorted([*(HERE / "static").iterdir(), *(HERE / "templates").iterdir()])
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sources) + __version__.encode()):08x}"


def _read_drawn(reports: Path, current: str) -> dict[str, str]:
    try:
        drawn = json.loads((reports / ASSETS / DRAWN).read_bytes())
        return dict(drawn["ops"]) if drawn["design"] == current else {}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _write_assets(reports: Path, *, refresh: bool) -> None:
    for source in (HERE / "static").iterdir():
        if refresh or not (reports / ASSETS / source.name).exists():
            write_atomic(reports / ASSETS / source.name, source.read_bytes())
    if refresh:  # an earlier release's scripts may be large
        for script in (reports / ASSETS).glob("*.js"):
            if not (HERE / "static" / script.name).exists():
                script.unlink()
    # Old run folders are removed without redrawing the pages that link to their logs; this lets those pages know.
    kept = sorted(path.name for path in (reports / "runs").glob("*"))
    write_atomic(reports / ASSETS / "kept-runs.js", f"const keptRuns = {json.dumps(kept)};\n")


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Keeps compiled templates beside Python's own bytecode. Compiling them takes longer than drawing a small run."""

    def __init__(self) -> None:
        super().__init__(str(HERE / "__pycache__"), f"template-%s-{jinja2.__version__}-{__version__}.cache")

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # as where npuci is installed read-only
            super().dump_bytecode(bucket)


@functools.cache
def templates() -> jinja2.Environment:
    """The dashboards' templates and filters, which the server's pages extend."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        bytecode_cache=_CompiledTemplates(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(SIGNS=formats.SIGNS, FINDINGS=formats.FINDINGS, NO_TARGET=NO_TARGET)
    filters = (
        *(page_link, formats.origin, formats.moment, formats.utc, formats.duration, formats.percent),
        *(formats.head_of, formats.line_url, formats.with_source_links, formats.script_json, shortened),
    )
    environment.filters.update({function.__name__: function for function in filters})
    environment.filters["microseconds"] = format_microseconds
    environment.filters["cached"] = lambda macro: functools.cache(lambda *arguments: macro(*arguments))
    return environment
