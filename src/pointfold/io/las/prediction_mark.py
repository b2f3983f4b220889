"""The VLR that marks a file as the output of a scene model."""

import json
from dataclasses import asdict, dataclass

MARK_KEY = (b"Pointfold", 1)
MARK_DESCRIPTION = b"Predicted classes"


@dataclass(frozen=True)
class PredictionMark:
    """The content of the VLR, which is stored as JSON.

    Attributes:
        fields: The dimensions that hold predicted classes.
        digest: Identifies the model, options and inputs of the prediction. It is empty if they were not recorded.
        checksum: The CRC-32 of the point records as they were written, which reveals later edits.
    """

    fields: tuple[str, ...]
    digest: str = ""
    checksum: int = 0

    def serialize(self) -> bytes:
        """Return the VLR's payload. Its length does not depend on `checksum`."""
        return json.dumps(asdict(self) | {"checksum": f"{self.checksum:08x}"}).encode()


def parse_prediction_mark(payload: bytes) -> PredictionMark | None:
    """Return the mark in a VLR's `payload`, or None if that is empty or invalid."""
    try:
        content = json.loads(payload)
        return PredictionMark(tuple(map(str, content["fields"])), str(content["digest"]), int(content["checksum"], 16))
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
