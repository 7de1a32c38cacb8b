"""Counts and lists."""

from collections.abc import Sequence


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def counted_with_commas(count: int, singular: str) -> str:
    return f"{count:,} {singular if count == 1 else singular + 's'}"


def and_more(count: int) -> str:
    """What follows a list from which so many were left out."""
    return f" and {count} more" if count > 0 else ""


def first_few(items: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    return ", ".join(items[:most]) + and_more(len(items) - most)


def alternative(advice: str) -> str:
    """`Load it first.` becomes `Or load it first.`"""
    return f"Or {advice[0].lower()}{advice[1:]}"
