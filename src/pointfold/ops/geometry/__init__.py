"""Hashing, sorting and principal axes, which several kernels share."""
