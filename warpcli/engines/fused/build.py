"""How setuptools compiles the kernels. Only the build imports this."""

import pybind11
from setuptools import Extension
from setuptools.command.build_ext import build_ext

# gcc vectorises at -O3, and only if it may ignore floating-point traps. Without fused multiply-adds a
# value has the same bits on every instruction set, in a tile's interior and at its edge.
_GNU = [
    "-std=c++17",
    "-O3",
    "-g0",
    "-fvisibility=hidden",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=off",
]
_MSVC = ["/std:c++17", "/O2", "/EHsc", "/bigobj"]


class BuildKernels(build_ext):
    def build_extension(self, ext: Extension) -> None:
        ext.include_dirs.append(pybind11.get_include())
        ext.extra_compile_args = _MSVC if self.compiler.compiler_type == "msvc" else _GNU
        # setuptools does not see a changed header, and would reuse a stale object.
        self.force = True
        super().build_extension(ext)
