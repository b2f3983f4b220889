"""Prediction for whole scenes."""
