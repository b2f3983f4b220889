"""From clouds to predictions: batching, postprocessing and results."""
