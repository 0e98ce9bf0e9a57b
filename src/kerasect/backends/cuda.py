"""The words in which the driver, CUDA's libraries and the allocators report their own trouble."""

from __future__ import annotations

import re

_FAULTS = (
    # The driver.
    r"CUDA_ERROR_(?!ILLEGAL_ADDRESS|ASSERT)[A-Z_]+",
    r"CUDA driver version is insufficient|cudaGetDevice\w*\(\) failed|failed call to cuInit",
    r"no kernel image is available|unsupported (?:display driver|toolchain)|Found no NVIDIA driver",
    r"NVIDIA driver on your system is too old|CUDA-capable device|uncorrectable (?:ECC|NVLink)",
    r"Unable to initialize backend 'cuda'|CUDA (?:driver )?initialization failed",
    r"CUDA unknown error",
    # Memory.
    r"OOM when allocating|ResourceExhaustedError|RESOURCE_EXHAUSTED|OutOfMemoryError",
    r"(?:CUDA|cuda\w*)[^\n]{0,80}out of memory|Out of memory while trying to allocate",
    r"Dst tensor is not initialized|failed to allocate memory|can't allocate memory",
    # cuDNN, cuBLAS and their kin. BAD_PARAM and NOT_SUPPORTED are about the call, so they count.
    r"CU(?:DNN|BLAS|SOLVER|SPARSE)_STATUS_(?!BAD_PARAM|NOT_SUPPORTED|INVALID_VALUE|SUCCESS)\w+",
    r"DNN library (?:is not found|initialization failed)|Failed to get convolution algorithm",
    r"No DNN (?:in|support for) stream|Fail to find the dnn implementation|Loaded runtime CuDNN",
    r"(?:Could not|failed to) create cu(?:dnn|blas|Solver\w*) (?:handle|instance)",
    r"cuDNN launch failure",
    r"(?:without|No) BLAS support|Blas \w+ launch failed|cuDNN version incompatibility",
    r"(?:unable to find an engine|Unable to find a valid cuDNN algorithm)",
    r"lib(?:cu|nccl|nv)\w*\.so[\w.]*'?[:;][^\n]{0,40}(?:cannot open|dlerror|undefined symbol)",
    # The compiler's parts.
    r"libdevice|(?:find|launch|invoke) ptxas|ptxas (?:exited|returned|fatal|too old)",
    r"No PTX compilation provider|JIT compilation failed",
    # NCCL.
    r"NCCL(?: operation|:| error| WARN)|nccl(?:UnhandledCuda|System|Internal|Remote)Error",
)
_FAULT = re.compile("|".join(_FAULTS))
COMPILES_PTX = "jit-compiled from PTX"
"""TensorFlow's warning that it has no kernels for this card, and may need half an hour."""


def machine_fault(text: str) -> str | None:
    """The first line of `text` that tells of the machine, and not of the code."""
    found = _FAULT.search(text)
    if found is None:
        return None
    start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - 80)
    return text[start:].partition("\n")[0].strip()[:200]
