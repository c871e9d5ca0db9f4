"""The `nightly` section."""

from __future__ import annotations

from typing import Literal

from npuci.config.base import Section


class Nightly(Section):
    """How nightly runs follow up on failures and whom they tell."""

    rebuild: bool = True
    """Whether to build every op anew. Test results are never reused."""
    webhook_format: Literal["feishu", "wecom", "slack", "json"] | None = None
    """What the address in NPUCI_WEBHOOK expects. Default: by its host, else `json`."""
    notify: Literal["always", "changes"] = "always"
    """A message goes out `always`, or with `changes` not after a night that passed and had no news."""
