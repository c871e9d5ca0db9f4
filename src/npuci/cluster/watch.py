"""Follows all of npuci's pods in a namespace over one connection, so that waiting costs the API server nothing."""

from __future__ import annotations

import json
import threading
import time
from contextlib import suppress

import httpx2

from npuci.cluster.api import PATIENCE, Api, JsonObject
from npuci.cluster.manifest import OURS
from npuci.errors import InfrastructureError

_SPELL = 240  # seconds that one watch lasts. A connection that has died in silence is noticed soon after
_FIRST_PATIENCE = 10  # seconds; a cluster that has never answered is more likely misnamed than restarting


class PodWatch:
    """Keeps the latest word on each pod, of this run and of others."""

    def __init__(self, api: Api) -> None:
        self.pods: dict[str, JsonObject] = {}  # by name; replaced and never changed, so any thread may read it
        self._api = api
        self._path = f"{api.path('pods')}?labelSelector={OURS}"
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._followed: dict[str, JsonObject | None] = {}
        self._trouble = ""
        self._heard = time.monotonic()
        threading.Thread(target=self._keep, args=(self._list(_FIRST_PATIENCE),), daemon=True).start()

    def follow(self, name: str) -> None:
        """Keep the last word on a pod even after it is deleted, until `forget`."""
        self._followed[name] = None

    def forget(self, name: str) -> None:
        with self._changed:
            self._followed.pop(name, None)

    def latest(self, name: str) -> JsonObject | None:
        """Return a followed pod, or None before there is word of it. Raises if the API server has long been away."""
        if self._trouble and time.monotonic() - self._heard > PATIENCE:
            raise InfrastructureError(self._trouble)
        return self._followed[name]

    def wait(self, seconds: float) -> None:
        """Return at the next change, or after that long."""
        with self._changed:
            self._changed.wait(seconds)

    def close(self) -> None:
        self._closed.set()

    def _keep(self, version: str) -> None:
        while not self._closed.is_set():
            self._trouble = ""
            with suppress(httpx2.HTTPError, ValueError):
                self._watch(version)
            self._heard, version = time.monotonic(), ""
            while not version and not self._closed.wait(1):
                try:
                    version = self._list(patience=0)
                except InfrastructureError as error:
                    self._trouble = str(error)

    def _list(self, patience: float) -> str:
        listed = self._api.ask("GET", self._path, patience=patience)
        self._take({pod["metadata"]["name"]: pod for pod in listed["items"]})
        return str(listed["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> None:
        path = f"{self._path}&watch=1&resourceVersion={version}&timeoutSeconds={_SPELL}"
        with self._api.http.stream("GET", path, timeout=_SPELL + 30) as response:
            for event in map(json.loads, response.raise_for_status().iter_lines()):
                if event["type"] == "ERROR" or self._closed.is_set():
                    return
                name = event["object"]["metadata"]["name"]
                self._take(self.pods | {name: event["object"]})
                if event["type"] == "DELETED":
                    self._take({other: pod for other, pod in self.pods.items() if other != name})

    def _take(self, pods: dict[str, JsonObject]) -> None:
        with self._changed:
            self.pods = pods
            for name, last in list(self._followed.items()):
                if name in pods:
                    self._followed[name] = pods[name]
                elif last:
                    self._followed[name] = last | {"metadata": {"deletionTimestamp": "unseen", **last["metadata"]}}
            self._changed.notify_all()
