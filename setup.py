"""What pyproject.toml cannot say: the mapped folders and the optional C extension."""

import os
from glob import glob

from setuptools import Extension, find_packages, setup

MAPPED = {f"recordbeam.{name}": name for name in ("transforms", "pipelines", "proto")}

setup(
    packages=[*find_packages("src"), *MAPPED, "recordbeam.pipelines.runners"],
    package_dir={"recordbeam": "src/recordbeam", **MAPPED},
    include_package_data=True,  # As MANIFEST.in lists it. Staging sends the C files to workers.
    ext_modules=[
        Extension(
            "recordbeam.native._loops",
            sorted(glob("src/recordbeam/native/*.c")),
            depends=sorted(glob("src/recordbeam/native/*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            extra_compile_args=[] if os.name == "nt" else ["-O3"],  # To vectorise the loops.
            py_limited_api=True,
            optional=True,  # Without a compiler, the reference path gives the same bytes.
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
