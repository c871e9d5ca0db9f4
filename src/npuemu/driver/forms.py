"""Recognises a use of something that the emulator has, in a form that it has not.

CANN may have that overload, template argument list or member, or the op may be wrong. Nothing here can tell which.
"""

import re
from functools import cache
from pathlib import Path

_OTHERS_NAMESPACES = ("std", "at", "c10", "torch")
_NOTE = re.compile(r"^(?P<file>\S.*?):\d+:(?:\d+:)? note: +(?P<text>.*)", re.M)
_REQUIRED_FROM = re.compile(r"^(?P<file>\S.*?):(?P<line>\d+):(?:\d+:)? +required from", re.M)
_INCLUDED_FROM = re.compile(r"^(?:In file included| +) from (?P<file>.*?):(?P<line>\d+)[,:]$", re.M)
_INSTANTIATED = re.compile(r"(?:In instantiation of|required from) '(.*)'")
_FUNCTION = re.compile(r"([\w:]+)\(")

_DECLARATION_NOTES = {
    r"no matching function|call of overloaded|no match for (call|'operator\[)": "candidate",
    r"too (many|few) arguments": "declared here",
    r"(wrong number of|too (many|few)) template arguments": "provided for",
    r"invalid (conversion|initialization)|cannot (convert|bind)": "initializing argument|in passing argument",
}
"""Errors about a call, each with the note by which g++ points at what was called."""

_CLASS_ERRORS = [
    re.compile(pattern.replace("CLASS", r"(?:const )?(?:class |struct )?(?P<name>(?:\w+::)*\w+)(?:<[^']*>)?"))
    for pattern in (
        r"'CLASS'\}? has no (?:non-static data )?member named",
        r"(?:is not a member of|too many initializers for|non-aggregate type) (?:'[^']*' \{aka )?'CLASS'",
        r"^'\w+' in 'CLASS' does not name a",
        r"^'CLASS' is not a template",
        r"^no match for 'operator[-+*/&|]' \(operand types are 'CLASS'",
        r"in template parameter list for 'template<[^']*> CLASS'",
    )
]

# g++ reads `Name<…>(…)` as two comparisons when Name is not a template.
_READ_AS_COMPARISON = re.compile(
    r"expected primary-expression|ISO C\+\+ forbids comparison|invalid use of .*member function|.*'operator<'"
)
_TEMPLATE_CALL = re.compile(r"(\w+)\s*<[^;(){}]*>\s*\(")

_CALLS_THE_OP = re.compile(r"asc_vf_call|VF_CALL|npuemu::Launch|OpCommand")


def unknown_form(error: re.Match[str], notes: str, root: Path) -> tuple[str, str] | None:
    """The op's line and what it used there, if that is ours. `notes` is what g++ printed up to the next error."""
    text, place = error["text"], error["place"]
    if _is_ours(place.rpartition(":")[0], root):
        return _failed_instantiation(error, root) or _failed_include(error, root)
    name = _called(text, notes, root) or _class(text, root) or _not_a_template(text, error["quote"], root)
    return (place, name) if name else None


def is_our_namespace(scope: str, root: Path) -> bool:
    """Whether the emulator's headers open this namespace, so that CANN may have more in it."""
    opened = set(re.findall(r"\w+", " ".join(re.findall(r"\bnamespace ([\w:]+) [{=]", _headers(root)))))
    return opened.difference(_OTHERS_NAMESPACES).issuperset(scope.split("::"))


def is_our_word(word: str, root: Path) -> bool:
    """Whether the emulator's headers declare a function or function-like macro of this name."""
    return bool(re.search(rf"\b{word}\(", _headers(root)))


def _called(text: str, notes: str, root: Path) -> str | None:
    wanted = next((note for kind, note in _DECLARATION_NOTES.items() if re.match(kind, text)), None)
    for note in _NOTE.finditer(notes):
        if wanted and re.match(wanted, note["text"]) and _is_ours(note["file"], root):
            return _name_in(note["text"]) or _name_in(text) or "the API"
    return None


def _class(text: str, root: Path) -> str | None:
    """Ops put classes of their own in namespace AscendC too, so the scope alone does not make one ours."""
    match = next(filter(None, (pattern.search(text) for pattern in _CLASS_ERRORS)), None)
    if match is None:
        return None
    scope, _, name = match["name"].rpartition("::")
    is_in_our_scope = not scope or is_our_namespace(scope.partition("::")[0], root)
    return match["name"] if is_in_our_scope and _is_class(name, _headers(root)) else None


def _not_a_template(text: str, quote: str, root: Path) -> str | None:
    if not _READ_AS_COMPARISON.match(text):
        return None
    headers = _headers(root)
    for name in _TEMPLATE_CALL.findall(quote):
        declarations = re.findall(rf"^.*\n *(?!return\b)\w[\w:<>*& ]* {name}\(", headers, re.M)
        if declarations and "template" not in "".join(declarations) and not _is_class(name, headers):
            return str(name)
    return None


def _failed_instantiation(error: re.Match[str], root: Path) -> tuple[str, str] | None:
    """One of our templates took the arguments and could not use them. A static assertion is a verdict, though."""
    context = error.string[: error.start()]
    caller = next((line for line in _REQUIRED_FROM.finditer(context) if not _is_ours(line["file"], root)), None)
    if caller is None or error["text"].startswith("static assertion"):
        return None
    ours = _INSTANTIATED.findall(context[: caller.start()])
    if not ours or _CALLS_THE_OP.search(ours[-1]):
        return None
    return f"{caller['file']}:{caller['line']}", _name_in(ours[-1]) or "the API"


def _failed_include(error: re.Match[str], root: Path) -> tuple[str, str] | None:
    """One of our headers cannot be read where the op includes it, as when a macro has the name of a variable in it."""
    context = error.string[: error.start()]
    if _REQUIRED_FROM.search(context) or error["text"].startswith(("static assertion", "#error")):
        return None
    includer = next((line for line in _INCLUDED_FROM.finditer(context) if not _is_ours(line["file"], root)), None)
    return (f"{includer['file']}:{includer['line']}", "a header") if includer else None


def _name_in(declaration: str) -> str | None:
    """The function or class that a declaration, as g++ prints it, declares."""
    bare, removed = declaration, 1
    while removed:
        bare, removed = re.subn(r"<[^<>]*>", "", bare)
    match = _FUNCTION.search(bare) or re.search(r"(?:class|struct|using) ([\w:]+)", bare)
    return match[1] if match else None


def _is_class(name: str, headers: str) -> bool:
    return bool(re.search(rf"\b(class|struct) {name}\b", headers))


def _is_ours(file: str, root: Path) -> bool:
    return Path(file).resolve().is_relative_to(root.resolve())


@cache
def _headers(root: Path) -> str:
    folders = (root / "include", root / "python/torch_npu/include")
    return "\n".join(path.read_text(encoding="utf-8") for folder in folders for path in folder.rglob("*.h"))
