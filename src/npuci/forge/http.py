"""Makes requests with time-outs, bounded retries, rate limits and paging. No error from here holds a secret."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import requests

from npuci import __version__
from npuci.errors import ForgeError
from npuci.retrying import TransientError, with_retries

TIMEOUT = 10.0  # seconds, for one request
PATIENCE = 90.0  # for all requests of one round; it outlasts a rate limit of one minute
HURRY = 5.0  # after an interruption, when the CI system is about to kill the process
PAUSES = (0.5, 2.0)  # before the second and the third attempt
MAX_PAGES = 100
PAGE = 100
_UNSTATED_LIMIT = 60.0
_LONGEST_LIMIT = 24 * 3600.0  # that is believed
_EPOCH_TIMES = 1e9  # a reset header above this is a date, not a count of seconds


class RefusedError(ForgeError):
    """The server understood and said no, so asking again is useless."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class UnsureError(ForgeError):
    """A request that must not be repeated blindly may or may not have taken effect."""


class _NoReplyError(TransientError):
    """The server was not reached, or did not answer."""


@dataclass
class RateLimit:
    """Remembers how long a server has asked to be left alone, for all the sessions that share this."""

    until: float = 0.0  # by the monotonic clock
    trouble: str = ""


class Http:
    """Holds a session with one server's JSON API."""

    def __init__(self, name: str, root: str, headers: Mapping[str, str], secrets: Sequence[str]) -> None:
        self.name = name  # what errors call the server
        self._root = root
        self._secrets = [secret for secret in secrets if secret]
        self._session = requests.Session()
        self._session.headers.update({"User-Agent": f"npuci/{__version__}", "Accept": "application/json", **headers})
        self._session.auth = lambda request: request  # or ~/.netrc would replace the token
        self._hurried = threading.Event()
        self.limit: RateLimit | None = None  # set by a process that lives on, so that no later round presses on
        self.new_round()

    def new_round(self) -> None:
        """Begin a series of requests that share one deadline."""
        self._deadline = time.monotonic() + (HURRY if self._hurried.is_set() else PATIENCE)
        self._pauses: Sequence[float] = PAUSES
        self._lost = ""  # why the rest of this round is not even tried

    def hurry(self) -> None:
        """End every wait, in any thread, and try later requests once."""
        self._hurried.set()

    def close(self) -> None:
        self._session.close()

    def json(self, method: str, path: str, *, repeatable: bool = True, **content: Any) -> Any:
        return self.decode(self.send(method, path, repeatable=repeatable, **content))

    def pages(self, path: str, *, within: str = "", **params: str) -> Iterator[dict[str, Any]]:
        """Yield every item of a list. Pages are asked for by number, so the token follows no link elsewhere."""
        seen: list[object] = []
        for page in range(1, MAX_PAGES + 1):
            reply = self.send("GET", path, params={**params, "page": page, "per_page": PAGE})
            data = self.decode(reply)
            items = (data.get(within) if isinstance(data, dict) else data) or []
            if not items or items in seen:  # Gitea answers every page of comments with the whole list
                return
            seen.append(items)
            yield from (item for item in items if isinstance(item, dict))
            if not _has_next_page(reply, page, len(items)):
                return

    def send(self, method: str, path: str, *, repeatable: bool = True, **content: Any) -> requests.Response:
        """Make a request, and again after a passing fault. Once one has failed for good, later ones are tried once."""
        self._respect_limit()
        attempt = partial(self._attempt, method, path, repeatable, content)
        try:
            return with_retries(attempt, self._pause, self._deadline, self._hurried)
        except TransientError as error:
            self._pauses = ()
            trouble = str(error)
            if error.retry_after is not None:
                trouble = _asks_to_wait(trouble, error.retry_after)
            if error.retry_after is not None or isinstance(error, _NoReplyError):
                self._lost = trouble
            raise ForgeError(trouble) from None

    def _respect_limit(self) -> None:
        """Wait for the end of a rate limit, or raise ForgeError if that lies beyond this round."""
        if not self.limit or (left := self.limit.until - time.monotonic()) <= 0:
            return
        if self.limit.until > self._deadline or self._hurried.wait(left):
            raise ForgeError(self.limit.trouble)

    def _pause(self, tries: int) -> float:
        return self._pauses[tries - 1] if tries <= len(self._pauses) else math.inf

    def _attempt(self, method: str, path: str, repeatable: bool, content: Mapping[str, Any]) -> requests.Response:
        """Make the request once. Raises TransientError where another try is safe and may help."""
        left = self._deadline - time.monotonic()
        if self._lost or left <= 0:
            raise ForgeError(self._lost or f"{self.name} answers too slowly")
        timeout = min(TIMEOUT, left)
        try:
            # A redirect would turn a POST into a GET, and could take the token to another host.
            reply = self._session.request(method, self._root + path, timeout=timeout, allow_redirects=False, **content)
        except (OSError, ValueError) as error:
            trouble = f"{self.name} {_why_no_reply(error, timeout)}"
            raise (_NoReplyError(trouble) if repeatable else UnsureError(trouble)) from None
        if reply.status_code < 300:
            return reply
        trouble = f"{self.name} answered {reply.status_code}: {self.quote(_complaint(reply) or reply.reason)}"
        if (limit := _rate_limit(reply)) is not None:
            if self.limit:
                self.limit.until = time.monotonic() + min(limit, _LONGEST_LIMIT)
                self.limit.trouble = _asks_to_wait(trouble, limit)
            raise TransientError(trouble, limit)
        if reply.status_code < 500 and reply.status_code not in (408, 409):
            raise RefusedError(trouble, reply.status_code)
        raise TransientError(trouble) if repeatable else UnsureError(trouble)

    def quote(self, text: str) -> str:
        """Make a server's words fit for a log."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:200]

    def decode(self, reply: requests.Response) -> Any:
        try:
            data = reply.json() if reply.content else {}
        except ValueError:
            data = ""
        if data is not None and not isinstance(data, dict | list):
            raise ForgeError(f"{self.name} did not answer in JSON; check that the address is its API's")
        return data or {}


def _asks_to_wait(trouble: str, seconds: float) -> str:
    return f"{trouble.rstrip('.')}; it asks to wait {seconds:.0f} s"


def _why_no_reply(error: Exception, timeout: float) -> str:
    """Describe the error. The library's own message is left out, since it quotes the address."""
    if isinstance(error, requests.Timeout):
        return f"did not answer within {timeout:.0f} s"
    if isinstance(error, requests.exceptions.SSLError):
        return "failed the TLS handshake (for a private CA, set REQUESTS_CA_BUNDLE)"
    return "cannot be reached"


def _complaint(reply: requests.Response) -> str:
    try:
        return str(reply.json()["message"] or "")
    except (ValueError, KeyError, TypeError):
        return "" if "html" in reply.headers.get("Content-Type", "") else reply.text


def _has_next_page(reply: requests.Response, page: int, items: int) -> bool:
    if "Link" in reply.headers:
        return "next" in reply.links
    if "X-Next-Page" in reply.headers:
        return bool(reply.headers["X-Next-Page"])
    if (total := reply.headers.get("total_page", "")).isdecimal():
        return page < int(total)
    return items >= PAGE


def _rate_limit(reply: requests.Response) -> float | None:
    """Return the seconds to wait, or None if this is no rate limit. GitHub's look like a lack of permission."""
    headers = reply.headers
    if (after := headers.get("Retry-After")) and reply.status_code in (403, 429, 503):
        with suppress(ValueError):  # it is a number of seconds, or a date
            return float(after) if after.isdecimal() else max(0, parsedate_to_datetime(after).timestamp() - time.time())
    spent = "0" in (headers.get("X-RateLimit-Remaining"), headers.get("RateLimit-Remaining"))
    if reply.status_code != 429 and not (reply.status_code == 403 and (spent or "rate limit" in reply.text.lower())):
        return None
    reset = headers.get("X-RateLimit-Reset", "") if spent else ""
    if (reset := reset or headers.get("RateLimit-Reset", "")).isdecimal():
        return max(0.0, int(reset) + 1 - time.time()) if int(reset) > _EPOCH_TIMES else float(reset)
    return _UNSTATED_LIMIT
