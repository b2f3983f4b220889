import pytest
import torch
from llvmlite import binding

from pointfold import PointfoldError
from pointfold.runtime.devices import CPU, select_device, select_training_dtype


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)


@pytest.mark.parametrize(
    ("name", "expected"), [(None, "cuda"), ("auto", "cuda"), (" CPU ", "cpu"), ("cuda", "cuda"), ("cuda:1", "cuda:1")]
)
def test_available_device_is_selected(two_gpus, name, expected):
    assert select_device(name) == torch.device(expected)


@pytest.mark.parametrize("name", ["cuda:2", "mps", "gpu"])
def test_unavailable_device_is_rejected_with_the_available_ones(two_gpus, name):
    with pytest.raises(PointfoldError, match="cpu, cuda:0, cuda:1"):
        select_device(name)


@pytest.mark.parametrize(
    ("has_instructions", "force_float32", "expected"),
    [(True, "0", torch.bfloat16), (False, "0", torch.float32), (True, "1", torch.float32)],
)
def test_cpu_trains_in_bfloat16_only_with_native_instructions(monkeypatch, has_instructions, force_float32, expected):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(binding, "get_host_cpu_features", lambda: {"avx512bf16": has_instructions})
    monkeypatch.setenv("POINTFOLD_FLOAT32", force_float32)
    assert select_training_dtype(CPU) == expected
