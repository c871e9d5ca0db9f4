"""Configures nginx, the hub's only open port: mutual TLS in front of Temporal, and the blob store."""

from __future__ import annotations

import json
import os
from importlib.resources import files

from jinja2 import StrictUndefined, Template

from npuci.hub.files import MAX_BLOB_BYTES
from npuci.hub.server.home import Home

_GUEST_CALLS = (
    *("GetSystemInfo", "DescribeTaskQueue", "StartWorkflowExecution", "SignalWorkflowExecution"),
    *("DescribeWorkflowExecution", "GetWorkflowExecutionHistory", "TerminateWorkflowExecution"),
    "RecordActivityTaskHeartbeatById",
)


def nginx_conf(home: Home, temporal: str) -> str:
    host, port = home.settings.bound
    tls = {}
    if existing := home.settings.temporal:
        named = {
            "trusted_certificate": existing.ca,
            "certificate": existing.certificate,
            "certificate_key": existing.key,
        }
        tls = {name: json.dumps(str(home.folder / path), ensure_ascii=False) for name, path in named.items() if path}
    template: Template = Template(files(__package__).joinpath("nginx.conf.j2").read_text(), undefined=StrictUndefined)
    return template.render(
        root=os.geteuid() == 0,
        host=host,
        port=port,
        temporal=temporal,
        tls=tls,
        guest_calls=_GUEST_CALLS,
        max_blob=MAX_BLOB_BYTES,
    )
