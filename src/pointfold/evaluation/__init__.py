"""Metrics, the evaluator that computes them, and its HTML report."""
