import subprocess
import sys
from pathlib import Path

import pytest

import pointfold
from pointfold import fisher

SOURCE_DIRECTORY = Path(pointfold.__file__).parent


def test_numba_kernels_do_not_import_pytorch():
    module_names = [
        ".".join(path.relative_to(SOURCE_DIRECTORY.parent).with_suffix("").parts)
        for package in ("ops", "fisher", "ellipsoid")
        for path in (SOURCE_DIRECTORY / package).rglob("*kernel.py")
        if not path.name.startswith("triton")
    ]
    assert "pointfold.ops.pooling.kernel" in module_names
    program = f"import sys; sys.modules['torch'] = None; import {', '.join(module_names)}"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_lazy_attributes_are_listed():
    assert {"fit_mixture", "point_terms"} <= set(dir(fisher))


def test_unknown_attribute_raises_attribute_error():
    with pytest.raises(AttributeError, match=r"pointfold\.fisher.*missing"):
        _ = fisher.missing
