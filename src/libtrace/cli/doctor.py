import click

from libtrace.cli.output import write_document

PACKAGES = ("frida", "psutil", "pyelftools", "pefile", "click", "msgspec")


def _versions() -> dict[str, str]:
    import importlib.metadata
    import platform
    import sys

    from libtrace import __version__

    def installed(package: str) -> str:
        try:
            return f"{package} {importlib.metadata.version(package)}"
        except importlib.metadata.PackageNotFoundError:
            return f"no {package}"

    return {
        "libtrace": __version__,
        "python": f"{platform.python_implementation()} {platform.python_version()}, {sys.executable}",
        "packages": ", ".join(map(installed, PACKAGES)),
    }


def _print_rows(rows: dict[str, str]) -> None:
    from libtrace.render.words import printable

    write_document("".join(f"{label:<10}{printable(text)}\n" for label, text in rows.items()), None)


@click.command()
@click.pass_context
def doctor(context: click.Context) -> None:
    """Check that libtrace can trace on this machine.

    libtrace prints its versions, and then tries `run` and `attach` on small programs. If either is blocked, it says why
    and how to fix that, and exits with 1.
    """
    import platform

    from libtrace.capture import choose_backend
    from libtrace.cli.trials import try_attach, try_run
    from libtrace.errors import CannotTrace

    _print_rows(_versions())
    try:
        backend = choose_backend()
    except CannotTrace as refusal:
        _print_rows({"system": platform.platform(), "tracing": f"blocked: {refusal}. {refusal.remedy}"})
        context.exit(1)
    _print_rows(backend.describe_system())
    write_document("\n", None)
    obstacles = []
    for name, trial in (("run", try_run), ("attach", try_attach)):
        obstacles.append(trial(backend.spare_library))
        works = "works: a load and an unload were recorded, with their Python lines"
        _print_rows({name: f"blocked: {obstacles[-1]}" if obstacles[-1] else works})
    context.exit(1 if any(obstacles) else 0)
