"""The environment variables that reach a worker: knobs by allow-list, and nothing that looks like a credential."""

import os
import re
import site

_KNOB = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LANGUAGE|TZ|TERM|VIRTUAL_ENV|CONDA_PREFIX|GLIBC_TUNABLES"
    r"|CC|CXX|(C|CXX|CPP|LD)FLAGS|CPATH|(C|CPLUS)_INCLUDE_PATH|LIBRARY_PATH|MAX_JOBS|CU_NUM|CK_DIR|OPTIMIZE_EPILOGUE"
    r"|(PYTHON|ROC|HIP|CUDA|AMD|TORCH|PYTORCH|CUBLAS|CUDNN).*"
    r"|(LC|LD|HSA|GPU|NVIDIA|NVCC|TRITON|MLIR|LLVM|AITER|FLYDSL|MIOPEN|TENSILE|ATEN|ONEDNN|DNNL"
    r"|OMP|GOMP|KMP|MKL|OPENBLAS|MALLOC|MXBENCH|MXFP4|MOE|MM|GEMM)_.*"
)
_SECRET_NAME = re.compile(r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|(^|_|API|ACCESS)(TOKEN|KEY|PASS|AUTH|COOKIE)(_|$)")
_URL_WITH_LOGIN = re.compile(r"://[^/\s]*@")


def worker_environment(extra: dict[str, str]) -> dict[str, str]:
    """The user's knobs, plus `extra`."""
    asked_for = os.environ.get("MXBENCH_KEEP_ENV", "").replace(",", " ").split()
    kept = {name: value for name, value in os.environ.items() if name in asked_for or _is_knob(name, value)}
    # A worker has another home, and its child processes must still find `pip install --user` packages.
    return kept | {"PYTHONUSERBASE": site.getuserbase()} | extra


def _is_knob(name: str, value: str) -> bool:
    return bool(_KNOB.fullmatch(name)) and not _SECRET_NAME.search(name) and not _URL_WITH_LOGIN.search(value)
