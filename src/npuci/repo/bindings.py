"""Finds which C++ files stand behind a name of `torch.ops` or pybind, from the code that registers it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from npuci.repo.comments import c_code, text_of
from npuci.repo.walks import closure

Body = tuple[str, tuple[str, ...]]  # a function's file, and its words
_REGISTERED = "="  # in front of a name that Python can call
_BOUND = "@"  # in front of one that pybind gives a module
_OF_INTEREST = re.compile(rb"::Tensor|TORCH_LIBRARY|PYBIND11_MODULE|::module|__global__|<<<")
_KERNEL = re.compile(r"\b__global__\b[^;{}]*?\bvoid\s+(\w+)\s*\(")
_KEYWORDS = ("for", "if", "while", "switch", "constexpr")
_REGISTRATION = re.compile(r'\.(?:impl|def)\(\s*"(?:\w+::)?(\w+)')
_FUNCTION = re.compile(r"\b(\w+)\s*\(((?:[^(){};]|\([^(){};]*\)|\{\})*+)\)\s*(?:const\s*|noexcept\s*)*(?=\{)")
_TENSOR = re.compile(r"\b(?:at|torch)::Tensor")
_WORD = re.compile(r"(?<![.\w])(?<!->)(?<!\bat::)(?<!\bstd::)[A-Za-z_]\w*")
_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*"|[(){}]')


def scan_bindings(source: bytes) -> list[str]:
    """Return a line for each registration, kernel, launcher and function on tensors: its name, then its words."""
    if not _OF_INTEREST.search(source):
        return []
    code = c_code(text_of(source))
    starts = [(_REGISTERED + match[1], code.index("(", match.start())) for match in _REGISTRATION.finditer(code)]
    starts += [(match[1], match.end()) for match in _FUNCTION.finditer(code) if _TENSOR.search(match[2])]
    bodies = [(name, _bracketed(code, start)) for name, start in starts]
    if "<<<" in code:
        functions = ((match[1], _bracketed(code, match.end())) for match in _FUNCTION.finditer(code))
        bodies += [(name, body) for name, body in functions if "<<<" in body]
    bodies += [(prefix + name, "") for name in _KERNEL.findall(code) for prefix in ("", "aclrtlaunch_")]
    if re.search(r"PYBIND11_MODULE|\bpy(?:bind11)?::module", code):
        bodies += [(_BOUND + match[1], "") for match in _REGISTRATION.finditer(code)]
    return [" ".join([name, *sorted(set(_WORD.findall(body)))]) for name, body in bodies if name not in _KEYWORDS]


class Bindings:
    """Follows a name from its registration through the functions that it calls."""

    def __init__(self, scanned: Mapping[str, Iterable[str]]) -> None:
        self._bodies: dict[str, list[Body]] = defaultdict(list)
        for path, lines in scanned.items():
            for name, *words in map(str.split, lines):
                self._bodies[name].append((path, tuple(words)))
        self.bound = {name.removeprefix(_BOUND) for name in self._bodies if name.startswith(_BOUND)}  # pybind's names

    def behind(self, name: str) -> tuple[set[str], set[str]]:
        """Return the files that hold the name's functions, and the `aclnn` interfaces that those call."""
        bodies = closure(self._bodies.get(_REGISTERED + name, ()), self._called_by)
        interfaces = {word.removeprefix("aclnn") for _, words in bodies for word in words if word.startswith("aclnn")}
        return {path for path, _ in bodies}, interfaces

    def _called_by(self, body: Body) -> Iterator[Body]:
        """Yield the functions that a body names. One in its own file hides its namesakes."""
        for namesakes in filter(None, map(self._bodies.get, body[1])):
            yield from [other for other in namesakes if other[0] == body[0]] or namesakes


def _bracketed(code: str, start: int) -> str:
    """Return the text from the bracket at `start` to the one that closes it, without its strings."""
    depth = 0
    for match in _BRACKET.finditer(code, start):
        depth += (match[0] in ("(", "{")) - (match[0] in (")", "}"))
        if not depth:
            return re.sub(r'"(?:[^"\\\n]|\\.)*"', "", code[start : match.end()])
    return code[start:]
