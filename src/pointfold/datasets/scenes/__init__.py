"""Labeled scenes: finding them, their classes, the on-disk store, and the validation split."""
