"""Makes the cluster itself remove a run's pods once npuci is gone, however it went.

The pods belong to a Job that runs nothing, and whose deadline npuci keeps moving. When that passes, the cluster
deletes the Job and all that it owns. So a run makes one request every few seconds, however many pods it has.
"""

from __future__ import annotations

import threading
import time
import uuid
from contextlib import suppress

from npuci.cluster.api import Api, JsonObject
from npuci.errors import InfrastructureError

LAPSE = 40  # seconds from the last renewal to the deadline
_BEAT = 8  # seconds between renewals
_AT_ONCE = {"propagationPolicy": "Background"}


class Anchor:
    """Owns all that one run makes in one namespace."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._jobs = api.path("jobs", "apis/batch/v1")
        self._lock = threading.Lock()
        self._job: JsonObject = {}  # its metadata; empty until it is needed, and once it has lapsed
        self._born = self._renewed = 0.0
        self._litter: list[str] = []
        self._closed = threading.Event()
        threading.Thread(target=self._keep, daemon=True).start()

    def reference(self, hurry: threading.Event) -> JsonObject:
        """Return the entry for an object's `ownerReferences`."""
        with self._lock:
            if self._job and time.monotonic() - self._renewed > LAPSE - _BEAT:
                self._renew()
            if not self._job:
                self._born = self._renewed = time.monotonic()
                self._job = self._api.ask("POST", self._jobs, _job(), hurry=hurry)["metadata"]
            return {"apiVersion": "batch/v1", "kind": "Job", "name": self._job["name"], "uid": self._job["uid"]}

    def remove(self, path: str) -> None:
        """Delete an object: now, or else as soon as the API server is back."""
        try:
            self._api.ask("DELETE", path, _AT_ONCE, unless=(404,), patience=0)
        except InfrastructureError:
            self._litter.append(path)

    def close(self) -> None:
        self._closed.set()
        if job := self._job:
            self.remove(f"{self._jobs}/{job['name']}")

    def _keep(self) -> None:
        while not self._closed.wait(_BEAT):
            with self._lock:
                if self._job:
                    self._renew()
            for _ in range(len(self._litter)):
                self.remove(self._litter.pop(0))

    def _renew(self) -> None:
        now = time.monotonic()
        later = {"spec": {"activeDeadlineSeconds": int(now - self._born) + LAPSE}}
        with suppress(InfrastructureError):  # the next beat tries again
            job = self._api.ask("PATCH", f"{self._jobs}/{self._job['name']}", later, unless=(404,), patience=0)
            self._renewed = now
            if not job or job["status"].get("conditions"):
                self._job = {}


def _job() -> JsonObject:
    never_run = {"restartPolicy": "Never", "containers": [{"name": "none", "image": "none.invalid/none"}]}
    return {
        "metadata": {"generateName": f"npuci-run-{uuid.uuid4().hex[:6]}-"},
        "spec": {
            "parallelism": 0,
            "completions": 1,
            "activeDeadlineSeconds": LAPSE,
            "ttlSecondsAfterFinished": 0,
            "template": {"spec": never_run},
        },
    }
