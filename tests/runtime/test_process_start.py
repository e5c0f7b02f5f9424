"""Modules whose import is put off work as usual once they are used."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import warpcli

_SOURCE = "\n".join(path.read_text("utf-8") for path in Path(warpcli.__file__).parent.rglob("*.py"))
_NIBABEL_MODULES = sorted(set(re.findall(r"from (nibabel\.[\w.]+) import", _SOURCE)))


def printed_after_quick_start(code):
    start = "import sys; from warpcli.runtime.process_start import start_quickly; start_quickly()\n"
    return subprocess.check_output([sys.executable, "-c", start + code], text=True).split()


def test_nifti_loads_no_other_format_and_no_scipy():
    code = "import nibabel.nifti2; print(*sys.modules)"
    loaded = printed_after_quick_start(code)
    assert "nibabel.nifti1" in loaded
    assert not {"nibabel.cifti2", "nibabel.parrec", "scipy.version", "http.client"} & {*loaded}


@pytest.mark.slow
@pytest.mark.parametrize("name", _NIBABEL_MODULES)
def test_any_part_of_nibabel_can_come_first_and_the_rest_later(name):
    code = f"import {name}, nibabel; print(nibabel.load.__name__, nibabel.Cifti2Image.__name__)"
    assert printed_after_quick_start(code) == ["load", "Cifti2Image"]


def test_a_submodule_of_scipy_loads_its_package():
    code = (
        "import scipy.special, urllib.request; "
        "print('scipy.version' in sys.modules, scipy.special.gamma(5), urllib.request.Request('x:y').type)"
    )
    assert printed_after_quick_start(code) == ["True", "24.0", "x"]
