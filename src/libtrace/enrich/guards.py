"""Reads from the source what Python code does with the exception of a failed load: a probe catches it, and goes on."""

import ast
import contextlib
import re
import warnings

from libtrace import events

CATCHERS = {
    "import_error": {"ImportError"},
    "os_error": {"OSError", "IOError", "EnvironmentError", "WindowsError", "FileNotFoundError"},
}
CATCH_ALLS = {"Exception", "BaseException"}
_ENDS = re.compile(r"_?exit|quit|abort|error|fail|die")
_EXPECTS = re.compile("suppress|raises|assertRaises.*")
_KEEPS = re.compile("append|add|setdefault|insert")


def parse(source: bytes | str) -> ast.Module | None:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)
    return None


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _names(node: ast.AST) -> set[str]:
    return set(map(_last_name, ast.walk(node)))


def _ends(statement: ast.AST) -> bool:
    """`error` ends a program as argparse's, and not as a logger's."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    is_ending = isinstance(call, ast.Call) and _ENDS.fullmatch(_last_name(call.func))
    return isinstance(statement, ast.Raise) or bool(
        call and is_ending and "log" not in ast.unparse(call).partition("(")[0].lower()
    )


def _keeps(node: ast.AST, name: str) -> bool:
    is_store = isinstance(node, ast.Assign | ast.AugAssign | ast.Return)
    return (
        is_store or (isinstance(node, ast.Call) and bool(_KEEPS.fullmatch(_last_name(node.func))))
    ) and name in _names(node)


def _handling(handler: ast.ExceptHandler, *, is_specific: bool) -> str:
    inner = [node for statement in handler.body for node in ast.walk(statement)]
    goes_on = any(isinstance(node, ast.Return | ast.Continue | ast.Break) for node in inner)
    if any(map(_ends, handler.body)) and not goes_on:
        return "passes"
    if any(map(_ends, inner)):
        return "may-raise"
    if not is_specific:
        return "catches-all"
    return "keeps" if handler.name and any(_keeps(node, handler.name) for node in inner) else "swallows"


def _blocks_around(tree: ast.Module, line: int) -> list[ast.Try | ast.With]:
    """Those that have the line in their body, within its own function; the innermost first."""
    found: list[ast.Try | ast.With] = []
    node: ast.AST | None = tree
    while node:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            found = []
        if isinstance(node, ast.Try | ast.With) and node.body[0].lineno <= line <= (node.body[-1].end_lineno or 0):
            found.insert(0, node)
        inner = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.stmt | ast.ExceptHandler))
        node = next((each for each in inner if each.lineno <= line <= (each.end_lineno or 0)), None)
    return found


def _fate(blocks: list[ast.Try | ast.With], catchers: set[str]) -> str:
    for block in blocks:
        if isinstance(block, ast.With):
            calls = (item.context_expr for item in block.items if isinstance(item.context_expr, ast.Call))
            if any(
                _EXPECTS.fullmatch(_last_name(call.func)) and _names(call) & (catchers | CATCH_ALLS) for call in calls
            ):
                return "swallows"
            continue
        for handler in block.handlers:
            caught = _names(handler.type) if handler.type else CATCH_ALLS
            if caught & (catchers | CATCH_ALLS):
                if (handling := _handling(handler, is_specific=bool(caught & catchers))) != "passes":
                    return handling
                if any(
                    isinstance(each, ast.Expr) or (isinstance(each, ast.Raise) and each.exc)
                    for each in handler.body[-1:]
                ):
                    catchers = set()  # it goes on as another exception
                break
    return "passes"


def guard(tree: ast.Module | None, path: str, line: int) -> events.Guard:
    if tree is None:
        return events.Guard(path=path, line=line)
    fates = {kind: _fate(_blocks_around(tree, line), catchers) for kind, catchers in CATCHERS.items()}
    return events.Guard(path=path, line=line, import_error=fates["import_error"], os_error=fates["os_error"])
