"""The error that stands for bad input, as opposed to a fault of this package."""

from collections.abc import Collection


class InputError(ValueError):
    """Something that the user can mend; the message says what."""


class NotApplicableError(InputError):
    """A test that the given models and data do not allow."""


def first_line(error: BaseException) -> str:
    """As much of a library's message as fits in ours."""
    return str(error).strip().partition("\n")[0][:200]


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{what} must be one of {', '.join(choices)}; got {value!r}.")
