"""Finds the files that a change reaches: those that changed, and all that use them, however indirectly."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Container, Iterable

from npuci.repo.graph import Graph
from npuci.repo.namers import Namers
from npuci.repo.walks import closure


class Reach:
    """Searches backwards from the changed files, which costs far less than listing every job's inputs twice.

    An unchanged file has the same references before and after, so only changed files are read from the base. Each
    reference is looked up in both trees, because adding or deleting a file changes what a name means.
    """

    def __init__(
        self,
        changed: Collection[str],
        before: Graph,
        after: Graph,
        unnamed_users: Callable[[str], Iterable[str]],
        short_of: Container[str] = (),
    ) -> None:
        """Search from the changed files, without reaching the files `short_of` or going through them."""
        self._cause: dict[str, str | None] = dict.fromkeys(sorted(changed))
        self._used: dict[str, list[str]] = defaultdict(list)
        if not changed:
            return
        earlier = Namers()
        earlier.add(before.references(changed))
        graphs = [after] if before.tree.entries.keys() == after.tree.entries.keys() else [after, before]
        meanings: dict[str, dict[str, list[str]]] = {}
        queue = deque(self._cause)
        while queue:
            path = queue.popleft()
            name = path.rpartition("/")[2]
            if name not in meanings:
                by_reference = (each for namers in (after.namers, earlier) for each in namers.ending_in(name).items())
                made = {(source, reference) for reference, sources in by_reference for source in sources}
                meanings[name] = _users_by_file(made, graphs)
            for user in (*meanings[name].get(path, ()), *unnamed_users(path)):
                self._used[user].append(path)
                if user not in self._cause and user not in short_of:
                    self._cause[user] = path
                    queue.append(user)

    @property
    def files(self) -> Collection[str]:
        """Return the changed files and their users."""
        return self._cause.keys()

    def chain(self, path: str) -> list[str]:
        """Return the shortest way from a changed file to `path`."""
        chain = [path]
        while (cause := self._cause[chain[-1]]) is not None:
            chain.append(cause)
        return chain[::-1]

    def leading_to(self, ends: Iterable[str]) -> set[str]:
        """Return the reached files that any of `ends` uses, and those themselves."""
        return closure(ends, lambda path: self._used.get(path, ()))


def _users_by_file(references: Iterable[tuple[str, str]], graphs: list[Graph]) -> dict[str, list[str]]:
    users = defaultdict(list)
    for source, name in sorted(references):
        for path in {path for graph in graphs for path in graph.resolve(source, name)}:
            users[path].append(source)
    return users
