"""Each cause of a failed load on Linux, and whether the process failed over it."""

import os
import re
import sys

import pytest
from support.environments import details, install, moved, named
from support.lab import KERNEL
from support.runtime_files import findings_of, loud

USER = "int scale(int); int use(void) { return scale(1); }"
TLS = 'static __thread char block[SIZE] __attribute__((tls_model("initial-exec"))); char *get(void) { return block; }'


def failure(run):
    [finding] = loud(run)
    assert (finding.rule, finding.severity) == ("load-failure", "error"), run.stderr
    return finding


def versioned(lab, name, version, function):
    (lab.folder / "versions").write_text(f"{version} {{ global: {function}; local: *; }};")
    return named(lab, name, f"int {function}(void) {{ return 1; }}", flags=["-Wl,--version-script=versions"])


def test_not_found_but_in_a_package(lab, kernel):
    folder = install(lab, "kernels", "1.0", kernel)
    other = install(lab, "model", "2.0", named(lab, "model", KERNEL))
    finding = failure(lab.python(f'load("{other}/libmodel.so"); load("libkernel.so")  # load'))
    assert (finding.cause, finding.library, finding.load_site) == ("not-found", "libkernel.so", lab.site("load"))
    assert details(finding)["exists"] == f"{folder}/libkernel.so (kernels 1.0, pip)"
    assert f"Put {folder} first in LD_LIBRARY_PATH" in finding.fix


def test_missing_dependency_has_the_chain_the_folders_and_the_copy(lab):
    leaf = named(lab, "leaf", KERNEL)
    top = named(lab, "top", "", named(lab, "middle", USER, leaf, runpath="$ORIGIN/../nowhere"))
    copy = install(lab, "leaves", "3.1", leaf) / "libleaf.so"
    folder = install(lab, "model", "2.0", top, lab.folder / "libmiddle.so")
    finding = failure(lab.python(f'load("{folder}/libtop.so")', env={**os.environ, "LD_LIBRARY_PATH": "/opt/a:/opt/b"}))
    assert (finding.cause, finding.library, finding.path) == ("missing-dependency", "libtop.so", f"{folder}/libtop.so")
    found = details(finding)
    assert (found["chain"], found["exists"]) == (
        "libtop.so needs libmiddle.so needs libleaf.so",
        f"{copy} (leaves 3.1, pip)",
    )
    assert (
        f"LD_LIBRARY_PATH (/opt/a, /opt/b); the RUNPATH of libmiddle.so ({folder.parent}/nowhere); ld.so.cache"
        in found["searched"]
    )


def test_version_that_an_earlier_copy_lacks_and_the_order_that_works(lab):
    old = versioned(lab, "support", "SUPPORT_1", "old")
    early = install(
        lab, "early", "1.0", named(lab, "early", "int old(void); int use(void) { return old(); }", old), old
    )
    new = versioned(lab, "support", "SUPPORT_2", "new")
    model = install(
        lab, "model", "2.0", named(lab, "model", "int new(void); int use(void) { return new(); }", new), new
    )
    run = lab.python(f'load("{early}/libearly.so")  # early\nload("{model}/libmodel.so")')
    finding = failure(run)
    assert (finding.cause, finding.experiment.advice, "SUPPORT_2" in finding.message) == (
        "version-mismatch",
        "Import model before early.",
        True,
    )
    assert details(finding)["used"].startswith(
        f"{early}/libsupport.so (early 1.0, pip), already loaded for libearly.so at main.py:2"
    )
    assert details(finding)["would work"] == f"{model}/libsupport.so (model 2.0, pip)"


def test_field_report_of_cusparse_and_an_old_nvjitlink_on_the_library_path(lab):
    old = moved(versioned(lab, "nvJitLink", "libnvJitLink.so.12", "nvJitLinkCreate_12_1"), "cuda-12.1")
    new = versioned(lab, "nvJitLink", "libnvJitLink.so.12", "nvJitLinkCreate_12_8")
    source = "int nvJitLinkCreate_12_8(void); int use(void) { return nvJitLinkCreate_12_8(); }"
    cusparse = install(lab, "cusparse", "12.5", named(lab, "cusparse", source, new, runpath="$ORIGIN/../nvjitlink"))
    wheel = install(lab, "nvjitlink", "12.8", new)
    source = f"""
        def check():
            try: load("{cusparse}/libcusparse.so")
            except OSError: raise RuntimeError("Unable to load cuSPARSE. Is it installed?") from None
        check()
    """
    finding = failure(lab.python(source, env={**os.environ, "LD_LIBRARY_PATH": str(old.parent)}))
    assert (finding.library, finding.symbol) == ("libcusparse.so", "nvJitLinkCreate_12_8")
    assert finding.message.startswith(
        "libcusparse.so is there, but it needs nvJitLinkCreate_12_8, which this copy of libnvJitLink"
    )
    assert details(finding)["used"] == f"{old}, from LD_LIBRARY_PATH ({old.parent})"
    assert details(finding)["would work"] == f"{wheel}/libnvJitLink.so (nvjitlink 12.8, pip)"
    assert finding.fix == f"Remove {old.parent} from LD_LIBRARY_PATH."


@pytest.mark.parametrize(
    ("defined", "flags", "advice"),
    [
        ("int greet(std::string name) { return 1; }", ["-D_GLIBCXX_USE_CXX11_ABI=0"], "-D_GLIBCXX_USE_CXX11_ABI=0"),
        ("int greet(std::string name, bool loud) { return 1; }", [], "another version of libcore.so"),
        ('extern "C" int greet(void *name) { return 1; }', [], 'extern "C"'),
    ],
)
def test_undefined_symbol_with_a_near_match(lab, defined, flags, advice):
    core = named(lab, "core", f"#include <string>\n{defined}", flags=flags, cxx=True)
    named(
        lab, "extension", '#include <string>\nint greet(std::string); int use() { return greet("x"); }', core, cxx=True
    )
    finding = failure(lab.python('load("./libextension.so")'))
    assert (finding.cause, finding.symbol.startswith("greet(std::__cxx11::")) == ("undefined-symbol", True)
    assert (details(finding)["near match"].startswith("greet"), advice in finding.fix) == (True, True)


def test_undefined_symbol_of_a_library_that_is_not_linked_in_an_import(lab, kernel):
    lab.library("user", USER).rename(lab.folder / "user.so")
    finding = failure(lab.python('load("./libkernel.so")\nimport user  # import'))
    assert (finding.cause, finding.symbol, finding.load_site) == ("undefined-symbol", "scale", lab.site("import"))
    assert (details(finding)["has it"], "RTLD_GLOBAL" in finding.fix) == (str(kernel), True)


def test_static_tls_names_those_that_took_it_and_the_fix_works(lab):
    for name, size in (("small", 104), ("large", 1104), ("victim", 800)):
        lab.library(name, TLS, f"-DSIZE={size}")
    source = 'for name in ("small", "large", "victim"): load(f"./lib{name}.so")'
    finding = failure(lab.python(source))
    assert (finding.cause, details(finding)["needs"]) == ("static-tls", "800 bytes, for libvictim.so")
    took = [line.partition(", loaded")[0] for line in details(finding)["took"].splitlines()]
    assert took == [f"1,104 bytes: {lab.folder}/liblarge.so", f"104 bytes: {lab.folder}/libsmall.so"]
    setting = finding.fix.split("GLIBC_TUNABLES=")[1].split()[0]
    assert lab.python(source, env={**os.environ, "GLIBC_TUNABLES": setting}).status == 0


@pytest.mark.parametrize(
    ("at", "patch", "cause", "words"),
    [
        (18, b"\xb7", "wrong-architecture", "built for arm64"),
        (4, b"\1", "wrong-architecture", "built for 32-bit x86"),
        (0, b"version https://git-lfs", "other", "no library"),
    ],
)
@pytest.mark.parametrize("asked", ["libkernel.so", "libuser.so"])
def test_unfit_file(lab, at, patch, cause, words, asked):
    kernel = named(lab, "kernel", KERNEL)
    named(lab, "user", USER, kernel)
    with kernel.open("r+b") as stream:
        stream.seek(at), stream.write(patch)
    finding = failure(lab.python(f'load("./{asked}")'))
    assert (finding.cause, finding.library, words in finding.message) == (cause, asked, True)


def test_constructor_that_crashes(lab):
    leaf = named(lab, "leaf", "int *gone; __attribute__((constructor)) static void begin(void) { *gone = 1; }")
    folder = install(lab, "model", "2.0", named(lab, "top", "", leaf), leaf)
    finding = failure(lab.python(f'load("{folder}/libtop.so")  # load'))
    assert (finding.cause, finding.library, finding.symbol, finding.signal) == (
        "init-failed",
        "libtop.so",
        "begin",
        "SIGSEGV",
    )
    assert (details(finding)["starting"], finding.load_site) == (
        f"{folder}/libleaf.so (model 2.0, pip)",
        lab.site("load"),
    )


def test_other_cause(lab):
    lab.compile("program", "int main() {}", "-pie", "-fPIE")
    finding = failure(lab.python('load("./program")'))
    assert (finding.cause, "position-independent executable" in finding.message) == ("other", True)


PROBE = 'try: load("libabsent.so")\nexcept '
CATCH_INNER = "try: inner()\nexcept ImportError: pass\n1 / 0"


@pytest.mark.parametrize(
    ("source", "severity"),
    [
        (PROBE + "OSError: pass", "note"),
        (PROBE + "OSError: pass\nraise ValueError", "note"),
        (PROBE + "Exception as error: print(error)\nsys.exit(1)", "note"),
        (PROBE + "OSError:\n    if sys.argv[1:]: raise\nload('./libkernel.so')\nraise ValueError", "note"),
        ('import contextlib\nwith contextlib.suppress(OSError): load("libabsent.so")\nraise ValueError', "note"),
        ('load(None).dlopen(b"libabsent.so", 2)\nsys.exit(2)', "note"),
        ("ERRORS = (OSError, KeyError)\n" + PROBE + "ERRORS: pass\n1 / 0", "note"),
        (PROBE + "OSError: __import__('logging').root.error('falling back')\n1 / 0", "note"),
        ("def inner():\n " + PROBE.replace("\n", "\n ") + "OSError: raise ImportError()\n" + CATCH_INNER, "note"),
        (
            "def inner(): (lambda: (lambda: load('libabsent.so'))())()\n" + CATCH_INNER.replace("ImportError", ""),
            "note",
        ),
        ("def main():\n " + PROBE.replace("\n", "\n ") + "OSError: return 1\nsys.exit(main())", "error"),
        (PROBE + "KeyError: pass", "error"),
        (PROBE + "OSError: sys.exit('install the thing')", "error"),
        (PROBE + "OSError: raise ImportError('the thing is broken') from None", "error"),
        (PROBE + "OSError as error: reason = error\nraise RuntimeError(reason)", "error"),
    ],
)
def test_error_only_if_the_process_failed_over_it(lab, kernel, source, severity):
    assert lab.python(source).finding.severity == severity


def test_failure_in_a_worker_and_under_dash_c(lab):
    source = "import ctypes, multiprocessing as m; m.Process(target=ctypes.CDLL, args=['libabsent.so']).start()"
    run = lab.traced(sys.executable, "-c", source)
    assert (run.status, failure(run).processes) == (0, [run.report.processes[1].id])
    assert failure(lab.traced(sys.executable, "-c", "import ctypes; ctypes.CDLL('libabsent.so')")).cause == "not-found"


def test_of_several_names_that_were_tried_the_broken_one_is_the_error(lab):
    lab.library("user", USER)
    run = lab.python("""
        errors = []
        for name in ("libabsent.so.2", "./libuser.so", "libabsent.so.1"):
            try: load(name)
            except OSError as error: errors.append(error)
        raise ImportError(errors)
    """)
    assert (failure(run).library, len(findings_of(run, "load-failure"))) == ("libuser.so", 3)


def test_broken_library_that_was_caught_is_mentioned_when_the_program_fails_later(lab):
    lab.library("user", USER)
    source = 'try: load("./libuser.so")\nexcept OSError: pass\nsys.exit({})'
    assert "may be the reason: libuser.so is there" in lab.python(source.format(3)).stderr
    assert "It went on without a library" in lab.python(source.format(0)).stderr.splitlines()[1]


def test_report_is_the_same_once_the_files_are_gone(lab):
    named(lab, "user", USER, moved(named(lab, "kernel", KERNEL), "vendor"))
    lab.python('load("./libuser.so")')
    before = lab.libtrace("report", lab.trace).stdout
    for path in [*lab.folder.rglob("*.so"), lab.folder / "main.py"]:
        path.unlink()
    assert ("vendor/libkernel.so" in before, lab.libtrace("report", lab.trace).stdout) == (True, before)


@pytest.mark.parametrize(
    ("runner", "source", "severity"),
    [
        ("pytest", "import user", "error"),
        ("unittest", "import user", "error"),
        ("pytest", "def test_it(): import user", "error"),
        ("pytest", "def test_it(): pytest.importorskip('user', exc_type=ImportError)\ndef test_other(): 1 / 0", "note"),
        ("pytest", "@pytest.mark.xfail\ndef test_it(): import user\ndef test_other(): 1 / 0", "note"),
    ],
)
def test_under_a_test_runner(lab, runner, source, severity):
    lab.library("user", USER).rename(lab.folder / "user.so")
    run = lab.traced(sys.executable, "-m", runner, lab.script(f"import pytest\n{source}", "test_it.py"))
    assert [each.severity for each in findings_of(run, "load-failure")] == [severity]


def test_failure_that_a_pool_raises_again_in_the_parent(lab):
    source = 'import multiprocessing\nmultiprocessing.get_context("fork").Pool(1).map(load, ["libabsent.so"])'
    assert failure(lab.python(source)).library == "libabsent.so"


def test_dependency_that_is_cut_short(lab):
    kernel = named(lab, "kernel", KERNEL)
    folder = install(lab, "model", "2.0", named(lab, "user", USER, kernel), kernel)
    os.truncate(folder / "libkernel.so", 3000)
    finding = failure(lab.python(f'load("{folder}/libuser.so")'))
    assert (finding.signal, finding.fix, "needs libkernel.so" in finding.message) == (
        "SIGBUS",
        "Install model again.",
        True,
    )


@pytest.mark.parametrize("way", ["rpath", "library-path", "link"])
def test_fix_for_a_copy_that_no_search_finds_works(lab, way):
    good = moved(named(lab, "kernel", KERNEL), "good")
    named(
        lab, "user", USER, good, runpath=None, flags=["-Wl,--disable-new-dtags,-rpath,$ORIGIN/old"] * (way == "rpath")
    )
    if way == "link":
        good.symlink_to(moved(good, "../store").rename(lab.folder / "store/libkernel.so.1.2"))
    else:
        moved(named(lab, "kernel", "int other;"), "old")
    environment = {**os.environ, "LD_LIBRARY_PATH": lab.path("old" if way == "library-path" else "none")}
    fix = failure(lab.python('load("./libuser.so")', env=environment)).fix
    preload, folder = re.search(r"LD_PRELOAD=([^;]+)|Put (\S+) first", fix).groups()
    environment |= {"LD_PRELOAD": preload} if preload else {"LD_LIBRARY_PATH": f"{folder}:{lab.folder}/old"}
    assert lab.python('load("./libuser.so")', env=environment).status == 0
