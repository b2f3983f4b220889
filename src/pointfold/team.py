"""Distributed training and evaluation in a script that `torchrun` starts."""

from pointfold.runtime.distributed import joined

__all__ = ["joined"]
