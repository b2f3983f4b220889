"""The public estimators and functions."""
