"""Operations, one per directory.

| Module | Contents | Imports PyTorch |
|---|---|---|
| `interface` | The entry point, which validates its arguments and selects an implementation | Yes |
| `reference` | The PyTorch implementation: the specification, and the path for ONNX export | Yes |
| `registration` | The kernels as `torch.library` operators, with output shapes and gradients | Yes |
| `kernel` | The Numba kernels | No |

An operation's `__init__` imports its entry point on first use, so that its kernels load without PyTorch.
"""
