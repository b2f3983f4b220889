"""The markers by which an HTML or PNG file is recognized as an earlier output, which may be replaced."""

from pathlib import Path

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:"
)
# Every release starts its HTML files with these lines. Changing them makes existing outputs unrecognizable.
HTML_PREAMBLE = (
    '<!doctype html><html lang="en"><meta charset="utf-8">\n'
    f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">\n'
    '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">\n'
)
GENERATOR_NAME = "Pointfold"  # An HTML file's `generator`, and a PNG's `Software`.

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_MARKER = b"tEXtSoftware\0" + GENERATOR_NAME.encode()
_HEADER_SIZE = 512


def is_view_output(path: Path) -> bool:
    """Return whether the file at `path` was written by `View.save`."""
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER_SIZE)
    except OSError:
        return False
    if header.startswith(_PNG_SIGNATURE):
        return _PNG_MARKER in header
    return header.replace(b"\r\n", b"\n").startswith(HTML_PREAMBLE.encode())
