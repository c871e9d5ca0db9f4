"""A pool: the devices that run tests, and what jobs may do there."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from operator import attrgetter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ByteSize, Field, JsonValue, model_validator

from npuci.config.base import Seconds, Section, Variables, Words

_TEXT_IN_A_POD = ("labels", "annotations", "nodeSelector", "matchLabels", "value", "values", "args", "volumeAttributes")
_NOT_ON_A_CLUSTER = {  # keys of a pool, and what takes their place
    "fallback": "remove it",
    "build_pool": "remove it, since builds run in the pool's own pods",
    "third_party": "mount the folder in 'kubernetes.pod', and name it as NPUCI_THIRD_PARTY in 'env'",
    **dict.fromkeys(("container.mounts", "cards.mounts", "cards.nodes"), "use volumes in 'kubernetes.pod'"),
    **dict.fromkeys(("cards.ids", "cards.chips"), "use a nodeSelector in 'kubernetes.pod'"),
}


def _absolute(paths: tuple[str, ...]) -> tuple[str, ...]:
    for path in paths:
        if not re.fullmatch(r"(/[\w.+*?@-]+)+/?", path):
            raise ValueError(f"'{path}' must be an absolute path without spaces; `*` is a wildcard")
    return paths


def _folder(path: str) -> str:
    if not path.startswith(("/", "~/")):
        raise ValueError(f"'{path}' must be an absolute path, or start with ~/")
    return path


def _mountable(mounts: tuple[str, ...]) -> tuple[str, ...]:
    for mount in mounts:
        if not re.fullmatch(r"/[^:]*(:/[^:]+)?(:r[ow])?", mount):
            raise ValueError(f"'{mount}' must be /HOST/PATH, then :/CONTAINER/PATH and :rw if needed")
    return mounts


def _with_unit(size: ByteSize) -> ByteSize:
    if size < 6 << 20:
        raise ValueError(f"{int(size)} bytes is less than 6MiB; give a unit, as in 8GiB")
    return size


Paths = Annotated[Words, AfterValidator(_absolute)]
Size = Annotated[ByteSize, AfterValidator(_with_unit)]


class ContainerSettings(Section):
    """The containers of steps whose target has an `image`."""

    network: str = "none"
    """The Docker network to join, such as `bridge`."""
    memory: Size = ByteSize(32 << 30)
    """The memory limit of one step."""
    processes: int = Field(default=4096, ge=16)
    """The limit on one step's processes and threads."""
    shm: Size = ByteSize(1 << 30)
    """The size of /dev/shm."""
    mounts: Annotated[Words, AfterValidator(_mountable)] = ()
    """Paths of the host that every step sees: `HOST[:CONTAINER][:rw]`. Read-only without `:rw`."""
    capabilities: Words = ()
    """Linux capabilities to keep. All others are dropped."""
    setup: Paths = (
        "/usr/local/Ascend/ascend-toolkit/set_env.sh",
        "/usr/local/Ascend/cann-*/share/info/ascendnpu-ir/bin/set_env.sh",
    )
    """Scripts of the image to source, where they exist. For ATB, add `/usr/local/Ascend/nnal/atb/set_env.sh`."""


class CardSettings(Section):
    """The cards of a pool with `device: ascend`."""

    ids: tuple[Annotated[int, Field(ge=0)], ...] = ()
    """The NPU IDs that the pool may use. Default: all."""
    chips: Words = ()
    """The chips to use, as npu-smi names them (`910B3`; `*` is a wildcard). Default: those known to suit the SoC."""
    health: Words = ("OK",)
    """The states of health in which a card is used."""
    idle_memory: Size = ByteSize(6 << 30)
    """A chip with more memory in use counts as busy, even with no process on it. Idle chips show 2.9 to 5.3 GB."""
    wait: Seconds = 3600
    """Seconds that a job waits for a card."""
    retries: int = Field(default=2, ge=0, le=8)
    """Further attempts after a fault of the infrastructure."""
    probe: str | None = None
    """A command that exits 0 on a sound card, and 77 if it cannot tell. Default: a small sum with torch_npu."""
    nodes: Paths | None = None
    """The device nodes that a container gets besides the card's own. Default: by chip."""
    mounts: Paths | None = None
    """The driver's files that a container with a card sees, read-only. Default: by chip."""


def _checked_pod(pod: dict[str, Any]) -> dict[str, Any]:
    if unknown := pod.keys() - {"metadata", "spec"}:
        raise ValueError(f"a pod has 'metadata' and 'spec', and no '{min(unknown)}'. Move that below one of them")
    spec = pod.get("spec", {})
    if not all(isinstance(part, dict) for part in pod.values()) or not isinstance(spec.get("nodeSelector", {}), dict):
        raise ValueError("its 'metadata', 'spec' and 'spec.nodeSelector' must be mappings")
    if not all(isinstance(spec.get(key, []), list) for key in ("containers", "volumes")):
        raise ValueError("its 'spec.containers' and 'spec.volumes' must be lists. Start each entry with '- '")
    if shared := [key for key in ("hostPID", "shareProcessNamespace") if _typed(spec.get(key))]:
        raise ValueError(f"a step ends by killing every process that it can see. Remove '{shared[0]}'")
    return dict(_typed(pod))


def _typed(value: Any, *, is_text: bool = False) -> Any:
    """Give each value the type that Kubernetes wants, since npuci reads `true` as a word."""
    if isinstance(value, dict):
        return {key: _typed(item, is_text=is_text or key in _TEXT_IN_A_POD) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, is_text=is_text) for item in value]
    return str(value) if is_text else {"true": True, "false": False}.get(str(value).lower(), value)


class KubernetesSettings(Section):
    """The cluster on which a pool's steps run, as pods. It is that of KUBECONFIG, or the one that npuci runs in."""

    namespace: Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$")] | None = None
    """Where the pods go. Default: the namespace of npuci's credentials."""
    resource: str = Field(default="huawei.com/Ascend910", pattern=r"^[\w.-]+/[\w.-]+$")
    """The device plugin's name for a chip. `cards: N` asks for N of it."""
    pod: Annotated[dict[str, JsonValue], AfterValidator(_checked_pod)] = {}
    """Merged into each pod. Lists are joined, and items of one `name` merged. The step's container is `step`."""
    forks: bool = False
    """Whether the server may run forks' code here. It gets all that `pod` mounts, and the namespace's network."""


class Pool(Section):
    """One entry of `pools`, or one file `runners/<pool>.yaml`."""

    device: Literal["none", "emulator", "ascend"]
    """What tests run on."""
    slots: int | None = Field(default=None, ge=1, le=1024)
    """Tests at a time; a job of N cards counts as N. Default: one per CPU core, or one per card."""
    fallback: Literal["emulator"] | None = None
    """With `emulator`, jobs are emulated, and without their image, where there is neither a hub nor a card."""
    cpu: Literal["x86_64", "aarch64"] | None = None
    """The CPU architecture of the pool's hosts, which builds must match. Default: this host's."""
    build_pool: str | None = None
    """With a hub, the pool whose runners build for this one. It may be itself. Default: the client builds."""
    images: Words = ()
    """The images that a runner or server allows; `*` is a wildcard. With any, a step without an image is refused."""
    env: dict[str, str] = {}
    """Variables set for every step."""
    pass_env: Words = ()
    """Variables of the host that steps may see; `*` is a wildcard."""
    third_party: Annotated[str, AfterValidator(_folder)] | None = None
    """A folder with what CANN's repos otherwise download, such as `opbase/`. Default: NPUCI_THIRD_PARTY."""
    caches: Variables = ()
    """Variables, such as CCACHE_DIR, that each name a folder which lasts between steps. Only main's runs write."""
    caches_size: Size = ByteSize(5 * 10**9)
    """The cap on all those folders on one host."""
    container: ContainerSettings = ContainerSettings()
    cards: CardSettings = CardSettings()
    kubernetes: KubernetesSettings | None = None

    def stand_in(self) -> Pool:
        """The emulator's pool that takes this one's place, as a fallback or a gate."""
        return Pool(device="emulator", third_party=self.third_party, caches=self.caches, caches_size=self.caches_size)

    def allows(self, image: str) -> bool:
        """Whether a runner may take a step. One without an image would escape every limit that containers set."""
        if not image:
            return not self.images
        # `cann*` must not admit cann.example.com/x, which would be pulled from there.
        return any(fnmatchcase(image, p) and ("/" in p or "/" not in image or p == "*") for p in self.images)

    @model_validator(mode="after")
    def _only_cards_fall_back(self) -> Self:
        if self.fallback and self.device != "ascend":
            raise ValueError("'fallback' applies only to 'device: ascend'; remove it")
        return self

    @model_validator(mode="after")
    def _pods_see_no_host(self) -> Self:
        for key, remedy in _NOT_ON_A_CLUSTER.items() if self.kubernetes else ():
            if attrgetter(key)(self):
                raise ValueError(f"'{key}' does not apply to a pool with 'kubernetes'; {remedy}")
        return self
