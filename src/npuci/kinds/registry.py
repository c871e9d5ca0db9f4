"""Looks up the kinds by name: npuci's own, and those that installed packages add."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from npuci.errors import UsageError
from npuci.kinds.base import Kind

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "npuci.kinds"


class Registry(Mapping[str, Kind]):
    """A kind is imported only when it is asked for. That saves time, and a broken one harms only its own repos."""

    def __init__(self, built_in: Mapping[str, str]) -> None:
        self._built_in = built_in  # name -> module:class

    def __getitem__(self, name: str) -> Kind:
        return _own(self._built_in[name]) if name in self._built_in else _load(name, *self._added[name])

    def __contains__(self, name: object) -> bool:
        return name in self._built_in or name in self._added

    def is_built_in(self, name: str) -> bool:
        return name in self._built_in

    def __iter__(self) -> Iterator[str]:
        return iter([*self._built_in, *self._added])

    def __len__(self) -> int:
        return len(self._built_in) + len(self._added)

    @cached_property
    def _added(self) -> dict[str, list[EntryPoint]]:
        """Returns the entry points by name. None can replace a kind of npuci's own."""
        from importlib.metadata import entry_points  # slow to import, and most runs need none

        added: dict[str, list[EntryPoint]] = {}
        for point in sorted(entry_points(group=GROUP), key=lambda point: (point.name, point.value)):
            if point.name not in self._built_in:
                added.setdefault(point.name, []).append(point)
        return added


@cache
def _own(place: str) -> Kind:
    kind: Kind = resolve_name(place)()
    return kind


@cache
def _load(name: str, *points: EntryPoint) -> Kind:
    packages = " and ".join(point.dist.name if point.dist else point.module for point in points)
    if len(points) > 1:
        raise UsageError(f"The packages {packages} both add the kind '{name}'. Uninstall one.")
    try:
        loaded = points[0].load()
        kind = loaded() if isinstance(loaded, type) else loaded
    except Exception as error:
        raise UsageError(
            f"The kind '{name}' of the package {packages} cannot be loaded ({type(error).__name__}: {error}). "
            "Mend that package, or uninstall it."
        ) from None
    if not isinstance(kind, Kind) or getattr(kind, "name", None) != name:
        raise UsageError(
            f"The package {packages} adds the kind '{name}' as {points[0].value}. "
            f"That must be a subclass of npuci.kinds.base.Kind whose `name` is '{name}'."
        )
    return kind
