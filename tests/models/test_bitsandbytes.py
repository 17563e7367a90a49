import subprocess
import sys

import pytest

# It says whether a kernel was asked for, and asks for none.
PROGRAM = """
import sys, kernels
kernels.get_kernel = lambda *names, **options: print("fetched")
{}
print(sys.modules["kernels"] is kernels, "bitsandbytes" in sys.modules)
"""


def said(statement):
    return subprocess.run([sys.executable, "-c", PROGRAM.format(statement)], capture_output=True, text=True, check=True)


def test_bitsandbytes_fetches_no_kernel():
    pytest.importorskip("kernels")
    if "fetched" not in said("import bitsandbytes").stdout:
        pytest.skip("bitsandbytes fetches no kernel on this CPU")
    ours = said("from eartune.models.adapt.bitsandbytes import import_bitsandbytes; import_bitsandbytes()")
    assert (ours.stdout, ours.stderr) == ("True True\n", "")
