"""Data loaders, one per kind of task."""
