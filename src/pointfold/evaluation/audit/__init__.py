"""Auditing a dataset before training: unreadable files, duplicates, leaks, mixed units and wrong labels."""
