"""Talks to the API server of the cluster that KUBECONFIG names, or of the one that npuci runs in."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Container
from typing import Any

import httpx2
import yaml
from lightkube import ConfigError, KubeConfig
from lightkube.config.client_adapter import ConnectionParams

from npuci.errors import InfrastructureError
from npuci.retrying import TransientError, with_retries

JsonObject = dict[str, Any]  # an object of the cluster, as JSON
PATIENCE = 120  # seconds that the API server may stay away
_TIMEOUT = 30  # seconds for one request
_ROLE = "Give npuci the role in runners/kubernetes/access.yaml; `npuci doctor` lists what it lacks."


class DeniedError(InfrastructureError):
    """The API server understood a request, and said no."""


class Api:
    """Holds the connections to the API server. Any thread may use it."""

    def __init__(self, namespace: str | None) -> None:
        try:
            named = os.environ.get("KUBECONFIG")
            config = (KubeConfig.from_file(named.split(os.pathsep)[0]) if named else KubeConfig.from_env()).get()
            assert config
            settings = ConnectionParams(timeout=httpx2.Timeout(_TIMEOUT)).httpx_params(config)
        except (ConfigError, OSError, yaml.YAMLError, LookupError, TypeError, ValueError, AssertionError) as error:
            raise InfrastructureError(
                f"The pool has 'kubernetes', and no cluster is configured ({str(error).strip()[:200]}). "
                "Set KUBECONFIG to the cluster's file."
            ) from None
        self.server = config.cluster.server
        self.namespace = namespace or config.namespace
        self.http = httpx2.Client(**settings, limits=httpx2.Limits(max_connections=None))  # each command holds one

    def path(self, kind: str, group: str = "api/v1") -> str:
        """Return the address of the namespace's objects of one kind, such as `pods`."""
        return f"/{group}/namespaces/{self.namespace}/{kind}"

    def ask(
        self,
        method: str,
        path: str,
        body: JsonObject | None = None,
        *,
        unless: Container[int] = (),
        hurry: threading.Event | None = None,
        patience: float = PATIENCE,
    ) -> JsonObject:
        """Make a request, and repeat it while the server is away. A status in `unless` gives an empty answer."""
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}

        def once() -> JsonObject:
            try:
                response = self.http.request(method, path, content=json.dumps(body) if body else None, headers=headers)
            except (httpx2.HTTPError, ConfigError) as error:
                raise TransientError(str(error) or type(error).__name__) from None
            if response.is_success:
                return dict(response.json())
            if response.status_code in unless:
                return {}
            if response.status_code == 429 or response.is_server_error:
                raise TransientError(_reason(response))
            reason = _reason(response)
            lacks_right = response.status_code == 401 or "forbidden: User" in reason
            remedy = _ROLE if lacks_right else "Check the pool's 'kubernetes'."
            raise DeniedError(f"The cluster refused: {reason}. {remedy}")

        try:
            return with_retries(once, lambda n: min(n, 5), time.monotonic() + patience, hurry or threading.Event())
        except TransientError as error:
            raise InfrastructureError(
                f"The cluster at {self.server} does not answer ({error}). Check it, and KUBECONFIG."
            ) from None

    def may(self, verb: str, group: str, kind: str) -> bool:
        """Return whether npuci has that right to the namespace's objects of one kind, such as `pods/exec`."""
        resource, _, part = kind.partition("/")
        about = {"namespace": self.namespace, "verb": verb, "group": group, "resource": resource, "subresource": part}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool(self.ask("POST", path, {"spec": {"resourceAttributes": about}})["status"]["allowed"])


def _reason(response: httpx2.Response) -> str:
    try:
        return str(response.json()["message"]).rstrip(".")
    except (ValueError, LookupError, TypeError):
        return f"{response.status_code} {response.text[:200]}".strip()
