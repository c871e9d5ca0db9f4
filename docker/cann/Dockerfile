# CANN's official image for one chip, plus what it lacks for building and testing ops.
# `npuci images` passes each chip's BASE. It has no driver: npuci mounts the host's into test containers.
ARG BASE=quay.io/ascend/cann:9.1.0-910b-ubuntu22.04-py3.12
FROM ${BASE}

# It must suit the base image's CANN. The matching torch is this version without its ".postN".
ARG TORCH_NPU=2.10.0.post4
# The default build of torch for x86 brings several GB of CUDA.
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu
ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL

# The build.sh of CANN's op repos refuses to pack without these. CANN's images are Ubuntu or openEuler.
RUN (command -v pigz && command -v dos2unix && command -v patch) \
 || if command -v apt-get; then \
        apt-get update && apt-get install -y --no-install-recommends dos2unix patch pigz && rm -rf /var/lib/apt/lists/*; \
    else \
        yum install -y dos2unix patch pigz && yum clean all; \
    fi

# CANN's test kit needs numpy<2, openpyxl, pandas and six.
RUN PIP_INDEX_URL="$TORCH_INDEX_URL" python -m pip install --no-cache-dir "torch==${TORCH_NPU%.post*}" \
 && python -m pip install --no-cache-dir "torch_npu==$TORCH_NPU" attrs build decorator ninja "numpy<2" openpyxl \
    pandas protobuf psutil pytest pyyaml scipy setuptools six sympy wheel

# `npuci images --requirements` puts a repo's files here. Naming torch again keeps them from replacing it.
COPY requirements /opt/npuci/requirements
RUN for file in /opt/npuci/requirements/*; do \
        [ ! -f "$file" ] || python -m pip install --no-cache-dir -r "$file" \
            "torch==${TORCH_NPU%.post*}" "torch_npu==$TORCH_NPU" || exit; \
    done \
 && TORCH_DEVICE_BACKEND_AUTOLOAD=0 python -c "import pytest, torch"
