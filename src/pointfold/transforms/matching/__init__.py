"""Comparing shapes in any pose and under any sampling: a descriptor finds candidates, and registration checks them."""
