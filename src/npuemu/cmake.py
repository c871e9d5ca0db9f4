"""Reads the commands of a CMake file without running it. The planner and the emulator both learn about an op so."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

_COMMENT_OR_STRING = re.compile(r'\#\[\[.*?(?:\]\]|\Z)|\#[^\n]*|("(?:[^"\\]|\\.)*")', re.DOTALL)
_COMMAND = re.compile(r'(\w+)\s*\(((?:"(?:[^"\\]|\\.)*"|[^"()]|\([^()]*\))*)\)', re.DOTALL)
_KEYWORD = re.compile(r"[A-Z_]{3,}")


@dataclass(frozen=True)
class Call:
    """One use of a command. Its words have no quotes, and a list that the file sets stands as its items."""

    name: str
    words: list[str]

    def after(self, keyword: str) -> list[str]:
        """The words between this keyword and the next."""
        found, inside = [], False
        for word in self.words:
            if _KEYWORD.fullmatch(word) and word not in ("OFF", "FALSE", "TRUE"):
                inside = word == keyword
            elif inside:
                found.append(word)
        return found


def commands(text: str) -> Iterator[tuple[str, str]]:
    """Each command's name in lower case, and its arguments as they are written."""
    code = _COMMENT_OR_STRING.sub(lambda match: match[1] or " ", text)
    return ((name.lower(), arguments) for name, arguments in _COMMAND.findall(code))


def calls(text: str) -> Iterator[Call]:
    """Every command of the file, whatever condition it stands under."""
    lists: dict[str, list[str]] = {}
    for name, arguments in commands(text):
        written = re.findall(r'[^\s;"]+', arguments)
        words = [item for word in written for item in (lists.get(word[2:-1], []) if _is_variable(word) else [word])]
        if name == "set" and words:
            lists[words[0]] = words[1 : words.index("CACHE") if "CACHE" in words else None]
        elif name == "list" and words[:1] == ["APPEND"] and words[1:]:
            lists.setdefault(words[1], []).extend(words[2:])
        yield Call(name, words)


def dependencies(text: str) -> list[str]:
    """The ops and shared folders that CMake builds whole with this op."""
    return [name for call in _calls_if_it_has("DEPENDENCIES", text) for name in call.after("DEPENDENCIES")]


def host_dependencies(text: str) -> list[str]:
    """The folders in `<op>_depends`, of which CMake builds only the host code."""
    found: list[str] = []
    for call in _calls_if_it_has("_depends", text):
        words = call.words[1:] if call.name == "list" and call.words[:1] == ["APPEND"] else call.words
        if call.name in ("set", "list") and words and words[0].endswith("_depends"):
            found += takewhile(lambda word: word != "CACHE", words[1:])
    return found


def arch_folders(text: str) -> list[tuple[str, str]]:
    """Each SoC that the op names, with the folder of its tiling."""
    return [
        pair
        for call in _calls_if_it_has("TILING_DIR", text)
        for pair in zip(call.after("COMPUTE_UNIT"), call.after("TILING_DIR"), strict=False)
    ]


def _calls_if_it_has(word: str, text: str) -> Iterator[Call]:
    """The file's commands, or none if it lacks the word, which is far quicker to tell."""
    return calls(text if word in text else "")


def _is_variable(word: str) -> bool:
    return re.fullmatch(r"\$\{\w+\}", word) is not None
