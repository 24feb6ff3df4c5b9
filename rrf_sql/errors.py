"""The exceptions and the warning of this package."""

import warnings


class FusionError(ValueError):
    """Base of every error that this package raises."""


class InputError(FusionError):
    """A run, qrels, chunk map, documents table or weights table cannot be used."""


class OptionError(FusionError):
    """An option is invalid, or two options conflict."""


class OutputError(FusionError):
    """The result cannot be written."""


class FusionWarning(UserWarning):
    """The result is right for the inputs, but the inputs look like a mistake."""


def warn(message: str) -> None:
    warnings.warn(message, FusionWarning, stacklevel=2)


def shown(value: object) -> str:
    """A user's value for a message: quoted, on one line, and short."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def listed(values: "list[str] | tuple[str, ...]") -> str:
    """Up to twenty of a user's names for a message."""
    return ", ".join(map(shown, values[:20])) + (", ..." if len(values) > 20 else "") or "none"
