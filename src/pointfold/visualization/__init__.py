"""Plots of clouds and results. One description of a view is rendered as an HTML file or as a PNG."""
