"""Devices, threads, process groups, and the JIT and SIMD helpers of the kernels."""
