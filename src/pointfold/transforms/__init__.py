"""Sampling, canonicalization, normalization and augmentation of clouds."""
