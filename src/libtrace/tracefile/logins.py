"""Finds the secret part of a login, in a URL or after an option like curl's -u."""

import itertools
from collections.abc import Iterator, Sequence

from libtrace.deferred import regex

TYPE_CHECKING = False
if TYPE_CHECKING:
    import re

# What services ask for as the password when the user's name is a token.
_PLACEHOLDER_PASSWORDS = ("", "x", "x-oauth-basic", "api_token")
_TOKEN_AS_USER = regex(r"(?=\D*\d)[\w+=-]{20,}")

# What follows `://`, up to the next one. A quote ends it, except in a password.
_URL = regex(r"""(?<=://)(?:[^\s/:@]*:(?!\d+["'],)[^\s/]*@)?(?:(?!://)[^\s"'])*""")
_IPV6_HOST = regex(r"\[[\da-fA-F:]+\][:/]")
_TOKEN_AT_HOST = regex(r"[^:@]*@[^:]*:\d+/")
_PORT_AND_PATH = regex(r"\d{2,5}/")
_REVISION = regex(r"(?:main|master|HEAD|latest|v?\d+(?:\.\d+){0,2}|(?:sha256:)?[\da-f]{7,64})(?![\w.:-])")

_USER_OPTION = r"(?:-[fgGiIkLnNOqsSv46\#]*[uU]|--(?:proxy-)?user)"  # curl's flags may share the dash
_LOGIN = regex(r"(?!\d+:\d+\Z|[A-Za-z]:[/\\])[^\s:/]*:(?!//)")  # no pair of ids, drive's letter or URL
_OPTION_AND_WORD = regex(
    rf"""(?x)(?<!\S) {_USER_OPTION} (?:(?<=[uU])\ * | = | \ +) (?!-)
    (?: "([^"]*)" | '([^']*)' | ["']? ([^\s"']+ (?:(?<=:)"[^"]*" | (?<=:)'[^']*')?) )"""
)
_PYTHON = regex(r"(?!.*://)(?:.*[/\\])?(?:python|pypy)[\d.]*[tw]?(?:\.exe)?")
_PYTHON_FLAG = regex(r"-[bBdEiIOPqRsSuv]+|-[XW].*")
_ENTRY_POINT = regex(r"[\w.]+:[A-Za-z_][\w.]*")
_LONGEST_PYTHON_COMMAND = 200


def _secret_start(login: str) -> int:
    """In USER:PASSWORD."""
    user, _, password = login.partition(":")
    return 0 if password in _PLACEHOLDER_PASSWORDS or _TOKEN_AS_USER.fullmatch(user) else len(user) + 1


def _has_password(url: "re.Match[str]") -> bool:
    """People leave a slash or an @ in a password unescaped, so HOST:PORT/PATH@WORD may be a login too."""
    login, _, after_at = url[0].rpartition("@")
    user, colon, password = login.partition(":")
    if not colon or "/" in user or _IPV6_HOST.match(login):
        return False
    has_paths = url.string.endswith(("http://", "https://", "ssh://"), 0, url.start())
    if has_paths and _PORT_AND_PATH.match(password) and "@" not in password:
        return not (user == "localhost" or login.endswith("/") or _REVISION.match(after_at))
    return True


def url_secrets(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each."""
    for url in _URL.finditer(text) if "://" in text else ():
        login, authority = url[0].rpartition("@")[0], url[0].partition("/")[0]
        if _has_password(url):
            may_be_token_at_host = _TOKEN_AT_HOST.match(login)
            yield url.start() + (0 if may_be_token_at_host else _secret_start(login)), url.start() + len(login)
        elif "@" in authority and not text.endswith("ssh://", 0, url.start()):  # that has a user's name alone
            yield url.start(), url.start() + authority.rindex("@")


def is_user_option(argument: str) -> bool:
    return argument.endswith(("u", "U", "user")) and regex(_USER_OPTION).fullmatch(argument) is not None


def _ends_in_python(words: Sequence[str]) -> bool:
    """Whether they end with the interpreter and its own flags."""
    for previous, word in reversed(list(itertools.pairwise(["", *words]))):
        if not (_PYTHON_FLAG.fullmatch(word) or previous in ("-X", "-W")):
            may_be_options_value = previous.startswith("--") and previous != "--"
            return _PYTHON.fullmatch(word) is not None and not may_be_options_value
    return False


def secret_in_option_value(value: str, before_option: Sequence[str]) -> int | None:
    """Where it starts in the value of an option like -u. Python's own -u takes no login."""
    if not _LOGIN.match(value) or (_ENTRY_POINT.fullmatch(value) and _ends_in_python(before_option)):
        return None
    return _secret_start(value)


def user_option_secrets(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each."""
    for option in _OPTION_AND_WORD.finditer(text) if ":" in text and "-" in text else ():
        value = option.lastindex or 0
        before = text[max(option.start() - _LONGEST_PYTHON_COMMAND, 0) : option.start()].split()
        if (start := secret_in_option_value(option[value], before)) is not None:
            yield option.start(value) + start, option.end(value)
