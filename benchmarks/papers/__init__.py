"""Both papers' tables and figures."""

from pointfold.cli import use_huge_pages

use_huge_pages()  # as the command does
