"""Data types, settings and errors. Nothing here imports PyTorch."""
