"""The entry point of `python -m pointfold`."""

from pointfold.cli import main

main()
