"""Names of classes and parts, which match in any letter case and Unicode normalization form."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable


def compose_name(name: str) -> str:
    """Return `name` in Unicode NFC. macOS decomposes the accented letters of file names, and keyboards do not."""
    return unicodedata.normalize("NFC", name)


def fold_name(name: str) -> str:
    """Return a key that all spellings of `name` share."""
    return compose_name(unicodedata.normalize("NFD", name).casefold())


def choose_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to the most frequent of its spellings, in NFC. The first one wins a tie."""
    counts = Counter(names)
    composed_counts: Counter[str] = Counter()
    for name, count in counts.items():
        composed_counts[compose_name(name)] += count
    spellings: dict[str, str] = {}
    for name, _ in composed_counts.most_common():
        spellings.setdefault(fold_name(name), name)
    return {name: spellings[fold_name(name)] for name in counts}


def match_name(name: str, known_names: Collection[str]) -> str | None:
    """Return the one of `known_names` that spells `name`, or None. The closest spelling is preferred."""
    if name in known_names:
        return name
    for normalize in compose_name, fold_name:
        key = normalize(name)
        for known_name in known_names:
            if normalize(known_name) == key:
                return known_name
    return None
