"""Datasets: their layouts on disk, their labels, their splits, and the cache of preprocessed clouds."""
