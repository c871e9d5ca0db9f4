"""Takes a snapshot of the repo's files, of the working tree or of a commit.

Submodules are opened up, and a symbolic link stands for the file or the files that it leads to. So all that follows
deals with plain files only. What cannot be made one stays in the tree, as a gap.
"""

from __future__ import annotations

import posixpath
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from npuci.config.load import REPORTS, cache_folder, own_places
from npuci.errors import UsageError
from npuci.repo.entries import FILE, PROGRAM, SUBMODULE, Listing, list_checkout, list_commit
from npuci.repo.git import Git
from npuci.repo.patterns import all_above, fixed_part, folders_above, is_literal, is_within, matcher

UNKNOWN = f"{FILE} unknown"  # a file of which only the name is known
_LINK_DEPTH = 4


@dataclass(frozen=True)
class Tree:
    """Holds the names and ids of the repo's files at one moment. `npuci.repo.contents` reads them."""

    root: Path
    entries: Mapping[str, str]  # path -> "<git mode> <git id>"
    listing: Listing  # before links were followed
    commit: str = ""  # empty for the working tree
    aliases: Mapping[str, str] = field(default_factory=dict)  # a path through a link -> the real one
    head: str = ""  # of the working tree: the commit that was checked out when it was listed
    branch: str = ""  # and the branch

    @classmethod
    def working(cls, root: Path) -> Tree:
        """List the tracked, staged and untracked files, as they are on disk. It need not be a git checkout."""
        if cache_folder() == root.resolve():
            raise UsageError("NPUCI_CACHE is the repo's root. Give the cache a folder of its own.")
        git, left_out = Git(root), [*own_places(), root.resolve() / REPORTS]
        if (head := git.commit_of("HEAD")) or git.is_repository():
            branch = git.ask("branch", "--show-current")
            return replace(cls._of(root, list_checkout(git, left_out)), head=head, branch=branch)
        with tempfile.TemporaryDirectory() as empty:
            Git(Path(empty)).run("init", "--quiet", "--bare")
            return cls._of(root, list_checkout(Git(root, (f"--git-dir={empty}", "--work-tree=.")), left_out))

    @classmethod
    def at(cls, root: Path, commit: str) -> Tree:
        """Return the files of a commit."""
        return cls._of(root, list_commit(Git(root), commit), commit)

    @classmethod
    def _of(cls, root: Path, listing: Listing, commit: str = "") -> Tree:
        for path in [path for path in listing.entries if path.startswith(REPORTS) and is_within(path, [REPORTS])]:
            del listing.entries[path]
            listing.links.pop(path, None)
        return cls(root, listing.entries, listing, commit)._following_links()

    @cached_property
    def committed(self) -> Tree:
        """Return the files of the commit that was checked out when this working tree was listed."""
        return Tree.at(self.root, self.head)

    def is_dirty(self) -> bool:
        """Tell whether this working tree differs from the commit that was checked out."""
        return not self.head or self.listing.entries != self.committed.listing.entries

    @cached_property
    def paths(self) -> list[str]:
        return sorted(self.entries)

    @cached_property
    def folders(self) -> list[str]:
        return sorted(all_above(self.entries) - {""})

    @cached_property
    def by_name(self) -> Mapping[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self.paths:
            index.setdefault(path.rpartition("/")[2], []).append(path)
        return index

    @cached_property
    def submodules(self) -> frozenset[str]:
        return frozenset(path for path, entry in self.entries.items() if entry.startswith(SUBMODULE))

    @cached_property
    def _under(self) -> dict[str, list[str]]:
        """Keep the answers of `under`, which is asked about the same places for each job."""
        return {}

    def submodule_of(self, path: str) -> str:
        """Return the innermost submodule that holds the path, or ""."""
        if not self.submodules:
            return ""
        return next((folder for folder in folders_above(path) if folder in self.submodules), "")

    @cached_property
    def bare_links(self) -> Mapping[str, str]:
        """Map each link that stands for none of the tree's files, such as one to a build's output, to its text."""
        links = self.listing.links
        return {link: text for link, text in links.items() if not any(map(self.is_file, self.under(link)))}

    @cached_property
    def gaps(self) -> Mapping[str, str]:
        """Return the entries whose content is not at hand, each with the cause and the remedy."""
        listing = self.listing
        gaps = {
            link: f"a link to {text}, which may lie outside the repo. Put a copy in its place"
            for link, text in self.bare_links.items()
            if not self._stays_inside(link, text)
        }
        for path in listing.unopened:
            gaps[path] = "a submodule that is not checked out. Run `git submodule update --init --recursive`"
        aliases = [alias for alias, real in self.aliases.items() if real in listing.sparse]
        for path in (*listing.sparse, *aliases):
            gaps[path] = "left out of this sparse checkout. Run `git sparse-checkout disable`"
        return gaps

    def __contains__(self, path: str) -> bool:
        return path in self.entries

    def is_file(self, path: str) -> bool:
        return self.entries.get(path, "").startswith((FILE, PROGRAM))

    def is_program(self, path: str) -> bool:
        return self.entries[path].startswith(PROGRAM)

    def id_of(self, path: str) -> str:
        return self.entries[path][7:]

    def entries_of_files(self, paths: Iterable[str]) -> dict[str, str]:
        """Return the entries of those among `paths` that are files."""
        entry_of = self.entries.get
        return {path: entry for path in paths if (entry := entry_of(path, "")).startswith((FILE, PROGRAM))}

    def under(self, path: str) -> list[str]:
        """Return the file at `path`, or the files below it."""
        if not path:
            return self.paths
        if (found := self._under.get(path)) is None:
            start = bisect_left(self.paths, f"{path}/")
            below = self.paths[start : bisect_left(self.paths, f"{path}0", start)]  # "0" follows "/"
            found = self._under[path] = [path, *below] if path in self.entries else below
        return found

    def glob(self, pattern: str) -> list[str]:
        candidates = self.under(fixed_part(pattern))
        return candidates if is_literal(pattern) else list(filter(matcher((pattern,)).match, candidates))

    def differences(self, other: Tree) -> set[str]:
        """Return the paths that only one of the trees has, or that differ between them."""
        theirs = other.entries
        added_or_edited = {path for path, entry in self.entries.items() if theirs.get(path) != entry}
        return added_or_edited | (theirs.keys() - self.entries)

    def with_unknown(self, paths: Iterable[str]) -> Tree:
        """Add files of unknown content, as the best guess at a base of which only changed paths are known."""
        return replace(self, entries={**dict.fromkeys(paths, UNKNOWN), **self.entries})

    def _stays_inside(self, link: str, text: str) -> bool:
        """Tell whether the link leads straight to a place in the repo, through no other link."""
        path = posixpath.dirname(link)
        for part in text.split("/"):
            path = posixpath.normpath(posixpath.join(path, part))
            if path.partition("/")[0] == ".." or path in self.listing.links:
                return False
        return not posixpath.isabs(text)

    def _following_links(self) -> Tree:
        """Return this tree with an entry for each path that leads through a link to one of its files."""
        targets = {}
        for link, text in self.listing.links.items():
            target = posixpath.normpath(posixpath.join(posixpath.dirname(link), text))
            target = target.removeprefix(f"{self.root.resolve()}/")
            if not link.startswith(f"{target}/"):  # a link to a folder above itself has no end
                targets[link] = target
        tree = self
        for _ in range(_LINK_DEPTH):
            aliases = {
                link + path.removeprefix(target): tree.aliases.get(path, path)
                for link, target in targets.items()
                for path in tree.under(target)
                if tree.is_file(path)
            }
            if aliases == tree.aliases:
                break
            entries = {**self.entries, **{alias: self.entries[real] for alias, real in aliases.items()}}
            tree = replace(self, entries=entries, aliases=aliases)
        return tree
