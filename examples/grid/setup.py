from pathlib import Path

from Cython.Build import cythonize
from setuptools import setup

import graphprop

# Cython does not look inside an editable install by itself.
include_path = [str(Path(graphprop.__file__).parent.parent)]
setup(ext_modules=cythonize("graphprop_grid.pyx", include_path=include_path, build_dir="build"))
