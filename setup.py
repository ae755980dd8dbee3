"""Builds the Cython core, with OpenMP where the compiler has it."""

import os
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CORE = Path("graphprop/_core")
FLAGS = ["-O3", "-g0", "-fno-math-errno"]
OPENMP = ["-fopenmp"]
SHARED = "graphprop._core._shared"  # Cython's memoryview code, which each module would repeat
OPENMP_PROBE = "#include <omp.h>\nint probe(void) { return omp_get_max_threads(); }\n"


class BuildWithOpenMP(build_ext):
    """Adds OpenMP to the one module that starts threads, unless GRAPHPROP_NO_OPENMP is set."""

    def build_extensions(self) -> None:
        if not os.environ.get("GRAPHPROP_NO_OPENMP") and self.has_openmp():
            threads = self.ext_map["graphprop._core.threads"]
            threads.extra_compile_args, threads.extra_link_args = FLAGS + OPENMP, OPENMP
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        """Leave out the newest SIMD levels if the compiler, or its assembler, predates them."""
        for age in (1, 2) if ext.name == "graphprop._core.kernels.simd" else ():
            try:
                return super().build_extension(ext)
            except CompileError:
                self.warn("the compiler is too old for a SIMD level: building without it")
                ext.define_macros = [("GP_OLD_COMPILER", str(age))]
        return super().build_extension(ext)

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(OPENMP_PROBE)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=OPENMP)
                self.compiler.link_shared_object(objects, "probe.so", folder, extra_postargs=OPENMP)
            except (CompileError, LinkError):
                self.warn("the compiler has no OpenMP: graphprop will use one thread")
                return False
        return True


extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[CORE.as_posix()],
        depends=[header.as_posix() for header in sorted(CORE.glob("kernels/*.h"))],
        extra_compile_args=FLAGS,
    )
    for source in sorted(CORE.rglob("*.pyx"))
]
extensions.append(Extension(SHARED, [], extra_compile_args=FLAGS))

setup(
    packages=[*find_packages(include=["graphprop", "graphprop.*"]), "graphprop_backends"],
    cmdclass={"build_ext": BuildWithOpenMP},
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        shared_utility_qualified_name=SHARED,
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
)
