"""Finds the names that tell of a secret, and the values that they are given."""

from collections.abc import Iterable, Iterator

from libtrace.deferred import regex

TYPE_CHECKING = False
if TYPE_CHECKING:
    import re

# Arguments may be megabytes long, so no pattern here can scan the same stretch again from each of its characters.
_SECRET_KEY = r"(?:api|access|secret|private|license|wandb|auth|encryption)[-_.]?key"
_NAME = regex(
    rf"""(?ix)
    # These tell of a secret anywhere in a name, as in SECRET_KEY_BASE, unless that is a file's or a directory's.
      (?: password | passwd | passphrase | secret | {_SECRET_KEY} | (?-i:_TOKEN(?!_ID) | _KEY) )
      (?: [-_\d] | (?-i:(?<=[a-z])[A-Z]) ) [\w-]{{0,64}} (?![\w/-] | \.\w)
    # These must end it, but for a number or a variant: --tokenizer and --max-tokens hold no secret.
    | (?: (?:password | passwd | passphrase | secret | credential | {_SECRET_KEY}) s? | (?-i:_KEYS)
        | (?:api | access | auth | bearer | refresh | github | hf) [-_.]? tokens
        | token | authorization | signature | (?<=[?&])sig | key(?:[-_]?id)?
        | (?<![a-z]) (?:pass | pwd | o?auth) | (?-i:Auth | Pwd | Pass(?!\())
      )
      (?: [-_]? (?:\d{{1,2}} | value | string | b64 | base64 | hex | prod | dev | test | old | new) )? (?!\w)
    | (?:login | authenticate) (?=\()
    """
)
# Each match of _NAME holds one of these. A program waits for its arguments to be masked, and _NAME is slow to compile.
_PARTS_OF_NAMES = ("pass", "secret", "key", "token", "credential", "auth", "sig", "pwd", "login")
# The last word of a name that says something about a secret, and holds none.
_ABOUT_SECRET = regex(r"(?i)(?:[-_]|(?-i:(?=[A-Z])))(?:file|path|dir|name|env|stdin|type|length|size|limit|count)\Z")
# What stands before a `key` that is no secret. It must be the whole of the name: COSMOS_PRIMARY_KEY is a secret.
_BEFORE_PLAIN_KEY = regex(
    r"(?i)(?<![\w-])-{0,2}(?:mon|tur|don|hot|hoc|(?:sort|primary|foreign|partition|group|cache|public|label|text|image"
    r"|input|output|target|metric|column|prompt|rng)[-_]?)\Z"
)
_LONGEST_PREFIX = 12
_ONE_NAME = regex(r"[\w.+-]+")
_JOINS_NAME = regex(r"[\w.?&-]")

_EQUALS = r"""\\*["']?\]? *[=:] *"""
_GIVEN_ANYTHING = regex(_EQUALS)
_GIVEN_STRING = regex(rf"""(?i){_EQUALS}[bfru]{{0,2}}\\*["']""")
_SCHEME = r"(?:bearer|basic|token|digest|(?:api-?)?key|oauth|negotiate|ntlm) +"
_BEFORE_ASSIGNED_VALUE = regex(rf"{_EQUALS}(?:(?<=[: ])\w+ += *)?")  # with room for a type's name
_BEFORE_HEADER_VALUE = regex(rf"(?i) *: *(?:{_SCHEME})?")
_BEFORE_OPTION_VALUE = regex(r" +(?![ -])")
_IN_OPTION = regex(r"(?<!\S)--[\w.-]{0,64}\Z")
_LONGEST_OPTION = 70

_STRING = r"""
    [bfru]{0,2}
    (?: "{3}.*?(?:"{3}|$) | '{3}.*?(?:'{3}|$) | "(?:\\.|[^"\\])*" | "[^"]*" | '[^']*'
      | (?P<escaped_quote>\\+["']) .*? (?:(?<!\\)(?P=escaped_quote)|$)
    )
    [^\s"'&,;)}\]]*
"""
_LIST = r"""\[ (?:"[^"]*" | '[^']*' | [^\]])* [^\s"'&,;)}]*"""
_WORD = r"""["']? [^\s"'&,;)]+"""
_VALUE = regex(rf"(?isx)(?:(?:bearer|basic|token|digest|apikey)\ +)? (?:{_STRING} | {_LIST} | {_WORD})")
# All of it goes: the first word may be an unknown scheme or the secret, and some schemes have several parameters.
_HEADER_VALUE = regex(rf"""(?isx){_STRING} | ["']? (?:[=\ ]\\?"(?!\s)[^"\n]*" | [^"'\n])+""")


def may_hold(text: str, words: Iterable[str]) -> bool:
    """In any case. Outside ASCII, a pattern takes letters for equal that `lower` does not."""
    return not text.isascii() or any(map(text.lower().__contains__, words))


def _is_harmless(name: "re.Match[str]") -> bool:
    text, word = name.string, name[0]
    before = text[max(name.start() - _LONGEST_PREFIX, 0) : name.start()]
    stands_alone = not _JOINS_NAME.match(before[-1:])
    if word in ("pass", "secrets") and stands_alone:  # Python has a keyword and a module of these names
        return not before.endswith(("'", '"')) and not _GIVEN_ANYTHING.match(text, name.end())
    if word.lower().startswith("key") and stands_alone:  # as in sort(key=len)
        return not _GIVEN_STRING.match(text, name.end())
    if word.lower().startswith("key"):
        return _BEFORE_PLAIN_KEY.search(before) is not None
    return _ABOUT_SECRET.search(word) is not None


def secret_names(text: str) -> "Iterator[re.Match[str]]":
    """Each from its telling word to its end."""
    names = _NAME.finditer(text) if may_hold(text, _PARTS_OF_NAMES) else ()
    return (name for name in names if not _is_harmless(name))


def is_secret_name(word: str) -> bool:
    return any(each.end() == len(word) for each in secret_names(word)) and _ONE_NAME.fullmatch(word) is not None


def _value_after(name: "re.Match[str]") -> "tuple[int, re.Pattern[str]] | None":
    """Where it would start, and its pattern."""
    text = name.string
    if name[0].lower() in ("authorization", "auth") and (gap := _BEFORE_HEADER_VALUE.match(text, name.end())):
        return gap.end(), _HEADER_VALUE
    gap = _BEFORE_ASSIGNED_VALUE.match(text, name.end())
    if not gap and _IN_OPTION.search(text, max(name.start() - _LONGEST_OPTION, 0), name.start()):
        gap = _BEFORE_OPTION_VALUE.match(text, name.end())
    return (gap.end(), _VALUE) if gap else None


def named_values(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each."""
    if not ("=" in text or ":" in text or "--" in text):  # nothing is given a value
        return
    done = 0
    for start, pattern in filter(None, map(_value_after, secret_names(text))):
        if start >= done and (value := pattern.match(text, start)):
            yield value.span()
            done = value.end()
