"""The closed sets of names in traces and reports. Code decides by these, and never by a sentence.

A field of either format stays a `str`, as a later release may add names. A member equals its text.
"""

__all__ = ["TextEnum"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from libtrace.vocabulary.text_enum import TextEnum
else:

    def __getattr__(name: str) -> object:
        """A head start does without `enum`."""
        if name != "TextEnum":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from libtrace.vocabulary.text_enum import TextEnum

        return TextEnum
