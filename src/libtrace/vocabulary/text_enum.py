"""The base of the closed sets."""

from enum import Enum


class TextEnum(str, Enum):
    """It prints as its value, on every Python that libtrace supports."""

    __str__ = str.__str__
    __repr__ = str.__repr__
    __format__ = str.__format__  # type: ignore[assignment]
