"""From the points of a scene to the inputs of its network."""
