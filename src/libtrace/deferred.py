"""Stand-ins for what a module would otherwise make as it is imported, while a program or its summary is waiting.

Where Python starts in 10 ms, importing logging takes 5, typing 2, and `re` and `signal` with their enums 3.
"""

import operator
import sys

__all__ = ["Log", "NamedTuple", "plain_signal", "regex"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    import re
    import signal as plain_signal
    from typing import Any, AnyStr, NamedTuple
else:
    import _signal as plain_signal  # `signal` only adds enums to it

    class NamedTuple(tuple):
        """As that of `typing`, which a type checker sees. This one compiles no code for each class."""

        def __init_subclass__(cls):
            cls._fields = tuple(cls.__annotations__)
            cls._defaults = {name: vars(cls)[name] for name in cls._fields if name in vars(cls)}
            for index, name in enumerate(cls._fields):
                setattr(cls, name, property(operator.itemgetter(index)))

        def __new__(cls, *values, **named):
            given = cls._defaults | dict(zip(cls._fields, values, strict=False)) | named
            return super().__new__(cls, [given[name] for name in cls._fields])

        def __getnewargs__(self):
            return tuple(self)

        def __repr__(self):
            return f"{type(self).__name__}({', '.join(map('{}={!r}'.format, self._fields, self))})"

        def __setattr__(self, name, value):
            raise AttributeError(f"{type(self).__name__} cannot be changed")

        def _replace(self, **changes):
            return type(self)(*self, **changes)


class Log:
    """As logging.getLogger(name). Until someone has imported logging, nobody can be listening."""

    def __init__(self, name: str) -> None:
        self._name = name

    def debug(
        self, message: str, *values: object, exc_info: bool | BaseException | None = None, stacklevel: int = 1
    ) -> None:
        if get_logger := getattr(sys.modules.get("logging"), "getLogger", None):
            get_logger(self._name).debug(message, *values, exc_info=exc_info, stacklevel=stacklevel + 1)


class _Pattern:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> "Any":
        import re

        value = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return value


def regex(pattern: "AnyStr", flags: int = 0) -> "re.Pattern[AnyStr]":
    """As re.compile, but at its first use. Call its methods: the functions of `re` do not take it."""
    return _Pattern(pattern, flags)  # type: ignore[return-value]
