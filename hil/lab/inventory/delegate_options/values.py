"""What an option's value may be. Each check returns the spelling that the delegate understands."""

import re
from collections.abc import Callable

Check = Callable[[str], str]  # raises ValueError with what was expected

_TRUTH = {"true": "true", "yes": "true", "on": "true", "1": "true"} | dict.fromkeys(
    ("false", "no", "off", "0"), "false"
)


def text(value: str) -> str:
    if not value:
        raise ValueError("some text")
    return value


def boolean(value: str) -> str:
    if value.lower() not in _TRUTH:
        raise ValueError("true or false")
    return _TRUTH[value.lower()]


def boolean_as_typed(value: str) -> str:
    """For a delegate whose releases differ in the spelling that they take."""
    if value.lower() not in ("true", "false", "1", "0"):
        raise ValueError("true, false, 1 or 0")
    return value.lower()


def whole(low: int, high: int = 2**31 - 1) -> Check:
    def check(value: str) -> str:
        if not re.fullmatch(r"-?[0-9]{1,10}", value) or not low <= int(value) <= high:
            raise ValueError(f"a whole number from {low} " + ("up" if high == 2**31 - 1 else f"to {high}"))
        return str(int(value))

    return check


def one_of(*words: str) -> Check:
    def check(value: str) -> str:
        if value.lower() not in words:
            raise ValueError(f"one of {', '.join(words)}")
        return value.lower()

    return check


def numbered(*names: str, first: int = 0) -> Check:
    """An enumeration that the delegate takes only as a digit. Its names are accepted too."""
    numbers = {name: str(number) for number, name in enumerate(names, first)}

    def check(value: str) -> str:
        number = numbers.get(value.lower(), value)
        if number not in numbers.values():
            raise ValueError(f"one of {', '.join(f'{name} ({number})' for name, number in numbers.items())}")
        return number

    return check
