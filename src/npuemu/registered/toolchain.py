"""This family's parts of the toolchain: the framework library, its headers, and the `npuemu-op` command."""

import shlex
import shutil
from pathlib import Path

from npuemu.store import digest

FAMILY = Path(__file__).parent
_CANN_INCLUDE = FAMILY.parent / "cann/include"

LIBRARY = "libnpuemu_ops.so"
LIBRARY_ALIASES = "exe_graph graph_base nnopbase register rt2_registry"
SOURCES = FAMILY / "framework"
HOST_HEADERS = [
    FAMILY / "include",
    *(_CANN_INCLUDE / part for part in ("acl", "graph", "kernel_tiling", "npuemu/runtime.h", "platform", "tiling")),
    *(FAMILY.parent / "cube/include" / part for part in ("cube/tiling_data.h", "npuemu/tiling.h", "tiling")),
]

FORWARDING_HEADERS = {
    "aclnn/acl_meta.h": "aclnn/aclnn_base.h",
    "ascendc/host_api/tiling/template_argument.h": "tiling/template_argument.h utils/tiling/template_argument.h",
    "exe_graph/runtime/tiling_context.h": (
        "exe_graph/runtime/compute_node_info.h exe_graph/runtime/continuous_vector.h "
        "exe_graph/runtime/extended_kernel_context.h exe_graph/runtime/infer_datatype_context.h "
        "exe_graph/runtime/infer_shape_context.h exe_graph/runtime/infer_shape_range_context.h "
        "exe_graph/runtime/kernel_run_context.h exe_graph/runtime/runtime_tensor.h exe_graph/runtime/storage_shape.h "
        "exe_graph/runtime/stride.h exe_graph/runtime/tensor.h exe_graph/runtime/tiling_data.h "
        "exe_graph/runtime/tiling_parse_context.h runtime/continuous_vector.h runtime/infer_datatype_context.h "
        "runtime/infer_shape_context.h runtime/storage_shape.h"
    ),
    "graph/types.h": "graph/ascend_string.h graph/error_codes.h graph/ge_error_codes.h graph/utils/type_utils.h",
    "platform/platform_infos_def.h": "platform/platform_info.h platform/platform_info_def.h platform/soc_spec.h",
    "register/op_def_registry.h": "register/op_def.h",
    "register/op_impl_registry.h": "register/device_op_impl_registry.h",
}


def install(folder: Path, root: Path, python: Path) -> None:
    """Adds the headers and the command to a toolchain that is being laid out in `folder`, and will be at `root`."""
    shutil.copytree(FAMILY / "include", folder / "include", dirs_exist_ok=True, copy_function=shutil.copyfile)
    tools = folder / "libexec/npuemu"
    skipped = shutil.ignore_patterns("__pycache__", "framework")
    shutil.copytree(FAMILY, tools / "registered", ignore=skipped, copy_function=shutil.copyfile)
    shutil.copytree(FAMILY.parent / "explore", tools / "explore", ignore=skipped, copy_function=shutil.copyfile)
    for module in ("cmake.py", "coverage.py", "store.py"):
        shutil.copyfile(FAMILY.parent / module, tools / module)
    (folder / "libexec/host-headers").write_text(digest(HOST_HEADERS), encoding="utf-8")
    entry = (
        "import pathlib, sys\nfrom npuemu.registered.main import main\n"
        "sys.exit(main(pathlib.Path(sys.path[0]).parent, sys.argv[1:]))\n"
    )
    (folder / "libexec/op.py").write_text(entry, encoding="utf-8")
    program = shlex.quote(str(root / "libexec/op.py"))
    script = folder / "bin/npuemu-op"
    script.write_text(
        "#!/bin/sh\n"
        "# Goldens need the user's packages. The other actions need none.\n"
        f'[ "$1" != test ] || exec python3 {program} "$@"\n'
        f'exec {shlex.quote(str(python))} -E -S {program} "$@"\n',
        encoding="utf-8",
    )
    script.chmod(0o755)
