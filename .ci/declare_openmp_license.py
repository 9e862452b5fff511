"""Add the OpenMP runtime that a release wheel carries to the licence metadata in pyproject.toml.

cibuildwheel runs this in its copy of the source. The sdist and other builds carry no runtime, and
PEP 639's fields describe the one archive that holds them.
"""

import sys
from pathlib import Path

LICENSES = {
    "libgomp": "GPL-3.0-or-later WITH GCC-exception-3.1",
    "libomp": "Apache-2.0 WITH LLVM-exception",
}
OWN = 'license = "MIT"\nlicense-files = ["LICENSE"]\n'

runtime = "libgomp" if sys.platform == "linux" else "libomp"
both = (
    f'license = "MIT AND {LICENSES[runtime]}"\n'
    f'license-files = ["LICENSE", "licenses/{runtime}/*"]\n'
)
path = Path("pyproject.toml")
settings = path.read_text(encoding="utf-8")
if OWN not in settings:
    sys.exit(f"pyproject.toml lacks these lines:\n{OWN}")
path.write_text(settings.replace(OWN, both), encoding="utf-8")
