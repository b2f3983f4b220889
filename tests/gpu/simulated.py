"""A device that computes on the CPU but, like a GPU, refuses to mix its tensors with the CPU's or with NumPy."""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
TRANSFER_OPERATORS = aten._to_copy.default, aten.copy_.default
INDEXING_OPERATORS = aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default
DATA_DEPENDENT_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}

_is_synchronization_forbidden = False


def get_accelerator():
    """Return the accelerator that is present. If there is none, install the simulated one for this process."""
    if not torch.accelerator.is_available():
        _install_simulated_device()
    return torch.accelerator.current_accelerator()


@contextmanager
def forbid_synchronization():
    """Within the block, fail on any operation that makes the host wait for the device."""
    global _is_synchronization_forbidden
    _is_synchronization_forbidden = True
    if torch.cuda.is_available():
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        _is_synchronization_forbidden = False
        if torch.cuda.is_available():
            torch.cuda.set_sync_debug_mode("default")


def unwrap_triton_launches():
    """Let Triton's interpreter take the simulated device's tensors, and no others."""
    from triton.runtime.interpreter import InterpretedFunction

    def run(kernel, *arguments, launch=InterpretedFunction.run, **options):
        assert all(isinstance(tensor, DeviceTensor) for tensor in arguments if isinstance(tensor, torch.Tensor))
        with _disable_current_modes():
            launch(kernel, *tree_map_only(DeviceTensor, lambda tensor: tensor.inner, arguments), **options)

    InterpretedFunction.run = run


def _install_simulated_device():
    _setup_privateuseone_for_python_backend("sim")
    torch.sim.get_amp_supported_dtype = lambda: [torch.bfloat16]
    torch.sim.get_rng_state = torch.sim.set_rng_state = lambda *_: None
    torch.accelerator.current_accelerator = lambda check_available=False: torch.device("sim")
    cpu_generator_class = torch.Generator
    torch.Generator = type("Generator", (), {"__new__": lambda _, device="cpu": cpu_generator_class()})
    torch.inference_mode = lambda mode=True: torch.set_grad_enabled(not mode)  # Or `to` would not be decomposed.
    SimulatedDeviceMode().__enter__()


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, data):
        layout = {"strides": data.stride(), "storage_offset": data.storage_offset(), "dtype": data.dtype}
        self = torch.Tensor._make_wrapper_subclass(cls, data.shape, device="sim:0", **layout)
        self.inner = data
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch_operator(operator, args, kwargs or {})

    def __getitem__(self, index):
        """PyTorch would convert a list to a tensor without dispatching to Python."""
        if isinstance(index, tuple):
            index = tuple(torch.tensor(item) if isinstance(item, list) else item for item in index)
        return super().__getitem__(index)

    def __deepcopy__(self, memo):
        return self.detach().clone()


class SimulatedDeviceMode(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return dispatch_operator(operator, args, kwargs or {})


def dispatch_operator(operator, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    has_device_input = any(isinstance(tensor, DeviceTensor) for tensor in tensors)
    target_device = kwargs.get("device")
    if not has_device_input and (target_device is None or target_device.type != "sim"):
        return operator(*args, **kwargs)
    if operator.namespace == "pointfold":  # Run the implementation on the simulated tensors, as a GPU would.
        with torch.overrides.enable_reentrant_dispatch(), SimulatedDeviceMode():
            return operator.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **kwargs)
    if has_device_input and operator not in TRANSFER_OPERATORS:
        checked = [args[0], *args[2:3]] if operator in INDEXING_OPERATORS else tensors  # Indices may be on the CPU.
        assert all(isinstance(t, DeviceTensor) or t.ndim == 0 for t in checked), f"{operator} mixes devices"

    is_download = bool(target_device and target_device.type == "cpu")
    is_download |= operator is aten.copy_.default and not isinstance(args[0], DeviceTensor)
    if _is_synchronization_forbidden:
        assert not (is_download or _synchronizes(operator, tensors)), f"{operator} synchronizes with the host"
    inner_args, inner_kwargs = tree_map_only(DeviceTensor, lambda tensor: tensor.inner, (args, kwargs))
    out = operator(*inner_args, **inner_kwargs | ({"device": "cpu"} if target_device else {}))
    if is_download:
        return out
    out = tree_map_only(torch.Tensor, DeviceTensor, out)
    return return_and_correct_aliasing(operator, args, kwargs, out) if has_device_input and out is not None else out


def _synchronizes(operator, tensors):
    if any(not isinstance(tensor, DeviceTensor) and tensor.ndim > 0 for tensor in tensors):
        return True  # An upload from pageable memory blocks too.
    if operator in INDEXING_OPERATORS:
        return any(tensor.dtype == torch.bool for tensor in tensors[1:])
    return bool(DATA_DEPENDENT_TAGS & set(operator.tags))
