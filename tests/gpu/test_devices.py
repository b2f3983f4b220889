"""Tests that need a GPU. Without one, Triton is interpreted and the device is simulated, each in a subprocess."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is available only on Linux")
TEST_DIRECTORY = Path(__file__).parent


def run_python(*arguments, interpret_triton):
    environment = os.environ | {"TRITON_INTERPRET": str(int(interpret_triton))}
    result = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_models_keep_their_tensors_on_the_device():
    run_python("-m", "pytest", "-q", "-n0", TEST_DIRECTORY / "device_checks.py", interpret_triton=False)


@needs_triton
def test_kernels_match_their_references():
    has_gpu = torch.cuda.is_available()
    run_python("-m", "pytest", "-q", "-n0", TEST_DIRECTORY / "kernel_checks.py", interpret_triton=not has_gpu)


@needs_triton
def test_kernels_compile_for_sm_90(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    run_python(TEST_DIRECTORY / "compile_ahead.py", interpret_triton=False)
