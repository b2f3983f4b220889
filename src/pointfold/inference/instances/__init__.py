"""Instance segmentation: removal of the supporting surfaces, and grouping of the other points into objects."""
