"""Draws charts as SVG, with leather's ticks, axes and shapes. They get their colours from the style sheet.

Every horizontal position is a percentage. So a chart fits any width with no script, and charts.js zooms it only by
making its marks wider.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from html import escape
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import leather
from markupsafe import Markup

_WIDTH = 100
_TIME_UNITS = ((7200, 3600, "h"), (180, 60, "min"), (0, 1, "s"))  # from how many seconds on, its seconds, its name
_MANY_DOTS = 30
_DAY = 86400


class Mark(NamedTuple):
    """A place in a chart, with the text that pointing at it shows."""

    x: float
    y: float
    text: str


@dataclass(frozen=True)
class Extent:
    """An axis's scale, in the form that leather asks for. Unlike leather's own, it does not grow to the next tick."""

    low: float
    high: float
    marks: Sequence[float] = ()
    label: Callable[[float], str] = str
    kind: Literal["", "date", "duration"] = ""  # both count seconds, and can be zoomed

    @classmethod
    def of_duration(cls, seconds: float) -> Extent:
        """Return an axis from zero to that time, in the unit that suits it."""
        high = max(seconds, 0.001)
        unit, name = next((unit, name) for least, unit, name in _TIME_UNITS if high >= least)
        ticks = [float(tick) * unit for tick in leather.Linear(0, high / unit).ticks()]
        return cls(0, ticks[-1], ticks, lambda value: f"{value / unit:g} {name}", "duration")

    @classmethod
    def of_dates(cls, moments: Sequence[float]) -> Extent:
        """Return an axis that holds these moments with a margin, in UTC."""
        first, last = min(moments), max(moments)
        margin = max((last - first) * 0.03, 150) if last > first else 3600
        low, high = first - margin, last + margin
        ends = (datetime.fromtimestamp(end, UTC).replace(tzinfo=None) for end in (low, high))
        ticks = [tick.replace(tzinfo=UTC).timestamp() for tick in leather.Temporal(*ends).ticks()]
        form = "%b %-d %H:%M" if any(tick % _DAY for tick in ticks) else "%b %-d" + " %Y" * (high - low > 300 * _DAY)
        inside = [tick for tick in ticks if low <= tick <= high]
        return cls(low, high, inside, lambda value: time.strftime(form, time.gmtime(value)), "date")

    def project(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 4)

    def project_interval(self, value: float, start: float, end: float) -> tuple[float, float]:
        """Return the sides of the column that stands at a whole number."""
        return self.project(value - 0.4, start, end), self.project(value + 0.4, start, end)

    def ticks(self) -> Sequence[float]:
        return self.marks

    def format_tick(self, value: float, _index: int, _count: int) -> str:
        return self.label(value)


@dataclass
class Plot:
    """A chart that is being drawn. `css` names the style of what is added."""

    title: str
    x: Extent
    y: Extent
    height: int = 200
    _marks: list[str] = field(default_factory=list)
    _fixed: list[str] = field(default_factory=list)  # what zooming leaves in place

    def line(self, points: Sequence[Mark], css: str) -> None:
        self._add_stretched(self._draw(leather.Line("none"), points, css))

    def columns(self, tops: Sequence[Mark], css: str) -> None:
        self._add_stretched(_with_titles(self._draw(leather.Columns("none"), tops, css), tops))

    def dots(self, points: Sequence[Mark], css: str) -> None:
        group = self._draw(leather.Dots("none", radius=2 if len(points) > _MANY_DOTS else 3.5), points, css)
        self._marks.append(_in_percent(_with_titles(group, points), "cx"))

    def bar(self, start: Mark, end: float, label: str, css: str) -> None:
        """Add a bar that floats between two moments, which leather does not have."""
        left, right = self.x.project(start.x, 0, _WIDTH), self.x.project(end, 0, _WIDTH)
        self._marks.append(
            f'<svg class="bar {css}" x="{left}%" y="{self._top(start.y)}" width="{right - left:.4f}%" height="18">'
            f'<title>{escape(start.text)}</title><rect width="100%" height="18"/>'
            f'<text x="4" y="13">{escape(label)}</text></svg>'
        )

    def rule(self, y: float, label: str, css: str) -> None:
        """Add a line across the chart, with a label above its left end."""
        top = self._top(y)
        self._fixed.append(
            f'<g class="{css}"><line x2="100%" y1="{top}" y2="{top}"/><text y="{top - 4}">{escape(label)}</text></g>'
        )

    def __html__(self) -> str:
        left, bottom = (
            leather.Axis().to_svg(_WIDTH, self.height, *axis) for axis in ((self.y, "left"), (self.x, "bottom"))
        )
        axes = _in_percent(left, "x2") + _in_percent(bottom, "x", "x1", "x2")
        size = f'width="100%" height="{self.height}"'
        return Markup(
            f'<svg class="plot" {size} role="group" aria-label="{escape(self.title)}" '
            f'data-kind="{self.x.kind}" data-low="{self.x.low}" data-high="{self.x.high}">{axes}{"".join(self._fixed)}'
            f'<svg {size}><svg class="marks" {size}>{"".join(self._marks)}</svg></svg></svg>'
        )

    def _top(self, y: float) -> float:
        return self.y.project(y, self.height, 0)

    def _draw(self, shape: leather.Shape, marks: Sequence[Mark], css: str) -> Element:
        group: Element = shape.to_svg(_WIDTH, self.height, self.x, self.y, leather.Series(marks), None)
        group.set("class", f"{group.get('class')} {css}")
        return group

    def _add_stretched(self, group: Element) -> None:
        """Add shapes that take no percentages, and that may be stretched."""
        drawn = tostring(group, "unicode")
        self._marks.append(f'<svg viewBox="0 0 {_WIDTH} {self.height}" preserveAspectRatio="none">{drawn}</svg>')


def _with_titles(group: Element, marks: Sequence[Mark]) -> Element:
    for element, mark in zip(group, marks, strict=True):
        SubElement(element, "title").text = mark.text
    return group


def _in_percent(group: Element, *names: str) -> str:
    for element in group.iter():
        for name in element.attrib.keys() & names:
            element.attrib[name] += "%"
    return tostring(group, "unicode")
