"""Reads a failed compilation's messages, to tell a gap in the emulator from a mistake in the op.

Only the first error counts. The later ones often follow from it, and a mistake that comes first stays the op's.

No list of CANN's names can be complete, so an unknown name counts against the op only where it is known to be the op's:
it lies in a scope that is not CANN's, or the op declares it or something very like it.
"""

import configparser
import fnmatch
import re
from pathlib import Path

from npuemu import UNSUPPORTED
from npuemu.driver import forms
from npuemu.driver.own_names import OwnCode

_ERROR = re.compile(r"^(?P<place>\S.*?:\d+):(?:\d+:)? (?:fatal )?error: (?P<text>.*)(?P<quote>(?:\n .*)*)", re.M)
_MISSING_HEADER = re.compile(r"(\S+): No such file or directory")
_MISSING_LIBRARY = re.compile(r"cannot find -l(\w+)")
_MISSING_NAME = [
    re.compile(pattern)
    for pattern in (
        r"'(?P<name>\w+)' is not a member of '(?P<scope>[^']+)'",
        r"'(?P<name>\w+)' in (?:namespace )?'(?P<scope>[^']+)'.* does not name a",
        r"'(?:const )?(?:class |struct )?(?P<scope>[^']+)'(?: \{aka .*\})? has no member named '(?P<name>\w+)'",
        r"'(?:(?P<scope>[\w:]+)::)?(?P<name>\w+)' (?:has not been decl|was not decl|does not name a|is not a name)",
        r"there are no arguments to '(?P<scope>)(?P<name>\w+)' that depend",
        r"expected nested-name-specifier before '(?P<scope>)(?P<name>\w+)'",
    )
]
_REGISTER_API = ("Reg", "MicroAPI", "asc_vf_call", "VF_CALL")
_KEYWORD_OR_MACRO = re.compile(r"\b(?:__\w+__\b|[A-Z][A-Z0-9]*_[A-Z0-9_]+(?=\s*\())")
_DECLARED_TWICE = re.compile(r"redefinition of|ambiguating new declaration of")
_FOR_THE_DEVICE = re.compile(r"\b__(?:aicore|sim[dt]_(?:vf|callee))__\b")
_GCC_KEYWORDS = {
    "__FUNCTION__", "__PRETTY_FUNCTION__", "__alignof__", "__asm__", "__attribute__", "__extension__", "__func__",
    "__inline__", "__restrict__", "__typeof__", "__volatile__",
}  # fmt: skip


def needs_whole_torch(messages: str) -> bool:
    """Whether the first error may come from the part of torch that the precompiled header leaves out."""
    error = _ERROR.search(messages)
    if error is None:
        return False
    absent = _missing_name(error["text"]) or "incomplete type" in error["text"]
    return bool(absent and re.search(r"\b(torch|at|c10|py)(::|')", error["text"])) or "PYBIND11" in error[0].upper()


def compiler_crashed(messages: str) -> bool:
    return ": internal compiler error: " in messages


def explain(messages: str, npu_arch: str | None, own: OwnCode) -> str:
    """Lines to go before the compiler's messages, or nothing when they speak for themselves."""
    error = _ERROR.search(messages)
    if error is None and compiler_crashed(messages):
        return f"bisheng: error: a source on which g++ itself crashes is {UNSUPPORTED}\n"
    if error is None:
        library = _MISSING_LIBRARY.search(messages)
        lacked = library and is_lacking(library[1], "libraries")
        return f"bisheng: error: the library {library[1]} is {UNSUPPORTED}\n" if library and lacked else ""
    place = error["place"]
    missing = _missing_name(error["text"])
    if npu_arch == "dav-2201" and missing and missing[1] in _REGISTER_API:
        return f"{place}: error: the register API does not exist on arch22 (dav-2201) [arch]\n"
    if gap := _gap(error, own):
        # One line, as a job's message quotes no more.
        return f"{place}: error: {gap} is {UNSUPPORTED}; if CANN lacks it too, it is a mistake in the op\n"
    following = _ERROR.search(messages, error.end())
    notes = messages[error.end() : following.start() if following else None]
    if _is_overload_by_side(error, notes):
        return f"{place}: error: a function with one body for the host and another for the device is {UNSUPPORTED}\n"
    if form := forms.unknown_form(error, notes, own.root):
        place, name = form
        return f"{place}: error: this use of {name} is {UNSUPPORTED}; it may also be a mistake in the call\n"
    return ""


def _is_overload_by_side(error: re.Match[str], notes: str) -> bool:
    """Whether two functions clash only because g++ does not know that just one of them is for the device."""
    earlier = re.search(r": note: .*((?:\n .*)+)", notes)
    if not (earlier and _DECLARED_TWICE.match(error["text"])):
        return False
    return bool(_FOR_THE_DEVICE.search(error["quote"])) != bool(_FOR_THE_DEVICE.search(earlier[1]))


def _gap(error: re.Match[str], own: OwnCode) -> str | None:
    """What the error shows to be missing, if CANN may have it."""
    if header := _MISSING_HEADER.match(error["text"]):
        return f"the header {header[1]}" if is_lacking(header[1], "headers") else None
    # An unknown keyword or macro draws errors of every kind, often about its neighbours.
    for word in _KEYWORD_OR_MACRO.findall(own.line(error["place"])):
        if word not in _GCC_KEYWORDS and not _is_the_ops(word, own) and not forms.is_our_word(word, own.root):
            return str(word)
    missing = _missing_name(error["text"])
    if missing is None:
        return None
    scope, name = missing
    # CANN's headers may include a standard one that the emulator's do not.
    may_be_included = f"'{scope}::{name}' is defined in header" in error.string
    if (scope and not may_be_included and not forms.is_our_namespace(scope, own.root)) or _is_the_ops(name, own):
        return None
    return f"{scope}::{name}" if scope else name


def _is_the_ops(name: str, own: OwnCode) -> bool:
    return own.declares(name) or own.is_misspelling(name)


def _missing_name(text: str) -> tuple[str, str] | None:
    match = next(filter(None, (pattern.match(text) for pattern in _MISSING_NAME)), None)
    return (match["scope"] or "", match["name"]) if match else None


def is_lacking(name: str, kind: str) -> bool:
    """Whether lacking.ini lists the name among CANN's headers, libraries, programs or modules."""
    lists = configparser.ConfigParser()
    lists.read(Path(__file__).with_name("lacking.ini"), encoding="utf-8")
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in lists["lacking"][kind].split())
