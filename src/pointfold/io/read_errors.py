"""Translation of any failure in a reader to an error that is safe to print."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pointfold.core.errors import PointfoldError, ReadError


@contextmanager
def translate_read_errors(path: Path | None, error_type: type[PointfoldError] = ReadError) -> Iterator[None]:
    """Raise any exception of the block as `error_type`, prefixed with `path`, with control characters escaped."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a panic in a Rust library is not an Exception
        message = _describe_error(error, path)
        if path is not None:
            message = f"{path}: {message}"
        raise error_type(escape_control_characters(message)) from None


def _describe_error(error: BaseException, path: Path | None) -> str:
    if isinstance(error, PointfoldError):
        return str(error)
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory to read it"
    return f"damaged, or not a {path.suffix if path else 'valid'} file ({error})"


def escape_control_characters(text: str) -> str:
    """Return `text` with each unprintable character as its Python escape sequence."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
