"""Builds the kernels into the package. Everything else is in pyproject.toml."""

import compileall
import os
import subprocess
import sys

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:  # pip compiles only what it copies
            compileall.compile_dir("inbook", quiet=1)
        folder = os.path.join("." if self.editable_mode else self.build_lib, "inbook", "backend", "lib")
        out = os.path.relpath(folder, "kernels")
        subprocess.run(
            [
                "make",
                "-C",
                "kernels",
                f"-j{os.cpu_count() or 1}",
                f"OUT={out}",
                f"PYTHON_WITH_CFFI={sys.executable}",
            ],
            check=True,
        )


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """cffi loads the libraries at run time, so they are tied to a platform but to no version of Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=PlatformDistribution, cmdclass={"build_py": BuildWithKernels, "bdist_wheel": WheelForAnyPython}
)
