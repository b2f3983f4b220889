"""Model specifications, metadata and the model file."""
