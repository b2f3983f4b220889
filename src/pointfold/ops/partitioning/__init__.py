"""k-means partitioning from a farthest-point initialization."""
