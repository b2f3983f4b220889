"""A view as one HTML file, with Plotly embedded."""

from html import escape
from pathlib import Path

from plotly.offline import get_plotlyjs

from pointfold.visualization.figures import ScatterPlot, Table, View
from pointfold.visualization.output_marker import GENERATOR_NAME, HTML_PREAMBLE
from pointfold.visualization.plotly_figures import build_plotly_figure

_DRAW_FIGURE = (
    "(figure, index) => "
    "Plotly.newPlot('figure' + index, figure.data, figure.layout, {responsive: true, displayModeBar: false})"
)


def render_html(view: View) -> str:
    """Return `view` as an HTML document that makes no network request."""
    style = Path(__file__).with_suffix(".css").read_text()
    elements = [
        f'{HTML_PREAMBLE}<meta name="generator" content="{GENERATOR_NAME}">',
        f"<title>{escape(view.title)}</title><style>{style}</style><script>{get_plotlyjs()}</script>",
        f"<h1>{escape(view.title)}</h1><p>{escape(view.note)}</p>",
    ]
    serialized_figures: list[str] = []
    for heading, figures in view.sections:
        is_gallery = len(figures) > 2 and all(isinstance(figure, ScatterPlot) for figure in figures)
        if heading:
            elements.append(f"<h2>{escape(heading)}</h2>")
        elements.append('<section class="gallery">' if is_gallery else "<section>")
        for figure in figures:
            if isinstance(figure, Table):
                body = _render_table(figure)
            else:
                body = f'<div id="figure{len(serialized_figures)}"></div>'
                serialized_figures.append(build_plotly_figure(figure, is_gallery).to_json().replace("<", "\\u003c"))
            elements.append(f"<article><h3>{escape(figure.title)}</h3>{body}</article>")
        elements.append("</section>")
    # The script comes last, so that every panel has its final width.
    elements.append(f"<script>[{','.join(serialized_figures)}].forEach({_DRAW_FIGURE})</script></html>")
    return "\n".join(elements)


def _render_table(table: Table) -> str:
    rows = []
    for row_index, row in enumerate(table.rows):
        tag = "td" if row_index else "th"
        cells = "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in row)
        rows.append(f"<tr>{cells}</tr>")
    return f"<table>{''.join(rows)}</table>"
