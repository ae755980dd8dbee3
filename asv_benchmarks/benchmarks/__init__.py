"""Gives OpenBLAS its fastest kernels, which must be chosen before it is loaded.

The one in faiss's wheel does not know recent processors, and is then up to four times slower.
"""

import os
from pathlib import Path

_PROCESSOR = Path("/proc/cpuinfo")
_FLAGS = _PROCESSOR.read_text().split() if _PROCESSOR.exists() else []
if "avx2" in _FLAGS:
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512vl" in _FLAGS else "Haswell"
