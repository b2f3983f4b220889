"""Validators for JSON values. Each takes a value and its path in the document, and returns the value or raises."""

import math
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

from pointfold.core.errors import PointfoldError

type Validator = Callable[[Any, str], Any]


def expect(description: str, predicate: Callable[[Any], bool]) -> Validator:
    """Return a validator of values for which `predicate` holds. `description` says which those are."""

    def validate(value: Any, path: str) -> Any:
        if not predicate(value):
            raise PointfoldError(f"{path} must be {description}, not {reprlib.repr(value)}")
        return value

    return validate


def expect_type(*types: type) -> Validator:
    """Return a validator of values whose type is exactly one of `types`."""
    return expect(" or ".join(each.__name__ for each in types), lambda value: type(value) in types)


def expect_integer(minimum: int, maximum: int) -> Validator:
    """Return a validator of integers from `minimum` to `maximum`."""
    description = f"an integer from {minimum:,} to {maximum:,}"
    return expect(description, lambda value: type(value) is int and minimum <= value <= maximum)


def expect_number(minimum: float, maximum: float = math.inf) -> Validator:
    """Return a validator of finite numbers from `minimum` to `maximum`."""
    description = f"a number from {minimum:g} to {maximum:g}"
    return expect(description, lambda value: type(value) in (int, float) and minimum <= value <= min(maximum, 1e308))


def expect_optional(validator: Validator) -> Validator:
    """Return a validator of None, and of what `validator` accepts."""
    return lambda value, path: None if value is None else validator(value, path)


def expect_list(item_validator: Validator, min_length: int = 0) -> Validator:
    """Return a validator of lists with at least `min_length` items, each of which `item_validator` accepts."""
    check_list = expect(
        f"a list of at least {min_length} items", lambda value: type(value) is list and len(value) >= min_length
    )
    return lambda value, path: [item_validator(item, f"{path}[{i}]") for i, item in enumerate(check_list(value, path))]


def expect_tuple(*item_validators: Validator) -> Validator:
    """Return a validator of lists with one item for each of `item_validators`."""
    length = len(item_validators)
    check_list = expect(f"a list of {length} items", lambda value: type(value) is list and len(value) == length)
    return lambda value, path: [
        item_validators[i](item, f"{path}[{i}]") for i, item in enumerate(check_list(value, path))
    ]


def expect_record(validators: Mapping[str, Validator]) -> Validator:
    """Return a validator of objects with exactly the keys of `validators`. A missing key counts as null."""

    def validate(value: Any, path: str) -> dict[str, Any]:
        expect_type(dict)(value, path)
        for key in value:
            if key not in validators:
                raise PointfoldError(f"{path} has the unknown key {reprlib.repr(key)}")
        return {key: validator(value.get(key), f"{path}.{key}") for key, validator in validators.items()}

    return validate
