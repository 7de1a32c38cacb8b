"""shadowed-library, symbol-capture and file-changed."""

import os
import re
import signal
import sys

import pytest
from support.environments import details, install, moved, named
from support.lab import KERNEL
from support.runtime_files import loud

USER = "int scale(int); int use(void) { return scale(1) + 1; }"
LLVM = "int *registry; int llvm_register(void) { return BODY; } int llvm_version(void) { return 1; }"


def two_packages(lab, first_scale=KERNEL):
    folders = []
    for package, source in (("early", first_scale), ("model", KERNEL + "int newer;")):
        kernel = named(lab, "kernel", source)
        folders.append(install(lab, package, "1.0", named(lab, package, USER, kernel), kernel))
    return folders


def test_library_that_is_served_an_earlier_copy(lab):
    early, model = two_packages(lab)
    finding = lab.python(f'load("{early}/libearly.so"); load("{model}/libmodel.so").use()').finding
    assert (finding.rule, finding.severity, finding.path) == ("shadowed-library", "note", f"{early}/libkernel.so")
    assert details(finding)["its own"] == f"{model}/libkernel.so (model 1.0, pip)"


def test_crash_in_the_wrong_copy_is_the_error(lab):
    early, model = two_packages(lab, "int scale(int x) { return *(volatile int *)0; }")
    finding = lab.python(f'load("{early}/libearly.so"); load("{model}/libmodel.so").use()').finding
    assert (finding.rule, finding.severity, finding.experiment.advice) == (
        "shadowed-library",
        "error",
        "Import model before early.",
    )
    own_crash = lab.python(f'use = load("{early}/libearly.so").use; load("{model}/libmodel.so"); use()')
    assert [each.rule for each in loud(own_crash)] == ["crash"]


def test_library_path_that_beats_a_runpath(lab):
    early, model = two_packages(lab)
    finding = lab.python(f'load("{model}/libmodel.so")', env={**os.environ, "LD_LIBRARY_PATH": str(early)}).finding
    assert finding.fix == f"Remove {early} from LD_LIBRARY_PATH."


def test_two_copies_and_copies_that_are_the_same(lab):
    early, model = two_packages(lab)
    source = f'load("{early}/libkernel.so"); load("{model}/libkernel.so")'
    assert lab.python(source).finding.cause == "two-copies"
    (model / "libkernel.so").write_bytes((early / "libkernel.so").read_bytes())
    assert lab.python(source + f'; load("{model}/libmodel.so")').report.findings == []


def llvm_twice(lab, body="1", flags=()):
    tensorflow = install(lab, "tensorflow", "2.20", named(lab, "tensorflow_framework", LLVM, flags=[f"-DBODY={body}"]))
    source = LLVM + "__attribute__((constructor)) static void begin(void) { registry = (int *)(long)llvm_register(); }"
    triton = install(lab, "triton", "3.5", named(lab, "triton", source, flags=["-DBODY=2", *flags]))
    return f"{tensorflow}/libtensorflow_framework.so", f"{triton}/libtriton.so"


def test_field_report_of_triton_after_tensorflow(lab):
    tensorflow, triton = llvm_twice(lab, "*registry")
    run = lab.python(f'load("{tensorflow}", os.RTLD_GLOBAL)  # global\nload("{triton}")')
    finding = run.finding
    assert (run.status, finding.rule, finding.severity) == (-signal.SIGSEGV, "symbol-capture", "error")
    assert (finding.library, finding.symbol, finding.load_site) == (
        "libtensorflow_framework.so",
        "llvm_register",
        lab.site("global"),
    )
    assert finding.message.startswith("libtriton.so got 2 symbols from libtensorflow_framework.so (of tensorflow)")
    assert ("(triton 3.5, pip)" in run.stderr, "(tensorflow 2.20, pip)" in run.stderr) == (True, True)
    assert finding.fix.startswith("Import triton before tensorflow.")
    assert lab.python(f'load("{triton}"); load("{tensorflow}", os.RTLD_GLOBAL)').report.findings == []


@pytest.mark.parametrize(
    ("first", "mode", "flags"),
    [
        ("load(T, os.RTLD_GLOBAL)", "0", []),
        ("load(T); load(T, os.RTLD_GLOBAL)", "0", []),
        ("load(T)", "0", []),
        ("load(T, os.RTLD_GLOBAL)", "os.RTLD_DEEPBIND", []),
        ("load(T, os.RTLD_GLOBAL)", "0", ["-Wl,-Bsymbolic"]),
        ("load(T, os.RTLD_GLOBAL)", "0", ["-Wl,-Bsymbolic-functions"]),
        ("close(load(T, os.RTLD_GLOBAL)._handle)", "0", []),
    ],
)
def test_captured_symbols_are_those_that_the_loader_binds(lab, first, mode, flags):
    tensorflow, triton = llvm_twice(lab, flags=flags)
    script = lab.script(f'T = "{tensorflow}"; {first}; load("{triton}", {mode})')
    said = lab.run(sys.executable, script, env={**os.environ, "LD_DEBUG": "bindings"}).stderr
    bound = set(re.findall(r"binding file \S+libtriton.so \S+ to \S+framework.so \S+ normal symbol `(\w+)", said))
    found = lab.traced(sys.executable, script).report.findings
    assert {name for each in found for name in details(each)["such as"].split(", ")} == bound
    assert [each.severity for each in found] == ["note"] * bool(bound)


def test_symbol_that_only_the_global_library_has_is_no_capture(lab, kernel):
    lab.library("user", USER)
    assert lab.python('load("./libkernel.so", os.RTLD_GLOBAL); load("./libuser.so").use()').report.findings == []


def test_package_that_is_upgraded_under_a_running_job(lab):
    folder = install(lab, "model", "1.0", named(lab, "kernel", KERNEL), named(lab, "other", KERNEL))
    install(lab, "model", "2.0", named(lab, "kernel", KERNEL + "int x;"), named(lab, "other", ""), site="new")
    finding = lab.python(f"""
        import shutil
        kernel, other = load("{folder}/libkernel.so"), load("{folder}/libother.so")  # load
        time.sleep(1)
        shutil.copytree("new", "whole")
        os.rename("{folder.parent}", "old"), os.rename("whole", "{folder.parent}"), shutil.rmtree("old")
        time.sleep(0.05)
    """).finding
    assert (finding.rule, finding.severity, finding.cause, finding.load_site) == (
        "file-changed",
        "warning",
        "replaced",
        lab.site("load"),
    )
    assert details(finding) == {
        "loaded": f"{folder}/libkernel.so (model 1.0, pip)",
        "now": "model 2.0, pip",
        "and": "1 more of its libraries",
    }


@pytest.mark.parametrize(
    ("change", "cause"),
    [('os.truncate("libuser.so", 0)', "truncated"), ('shutil.copyfile("copy", "libuser.so")', "rewritten")],
)
def test_crash_in_a_file_that_was_written_over(lab, change, cause):
    (lab.folder / "copy").write_bytes(named(lab, "user", USER, named(lab, "kernel", KERNEL)).read_bytes())
    finding = lab.python(f'import shutil; use = load("./libuser.so").use; {change}; use()').finding
    assert (finding.rule, finding.severity, finding.cause, finding.library) == (
        "file-changed",
        "error",
        cause,
        "libuser.so",
    )


def test_jit_that_deletes_touches_or_rewrites_after_an_unload(lab, kernel):
    moved(lab.library("other", KERNEL + "int x;"), "next")
    run = lab.python("""
        import shutil
        for source in ["libkernel.so", "next/libother.so"] * 20:
            shutil.copyfile(source, "libjit.so")
            close(load("./libjit.so")._handle)
        load("./libjit.so"), load("./libkernel.so")
        os.remove("libjit.so"), os.utime("libkernel.so"), time.sleep(0.05)
    """)
    assert run.report.findings == []


def test_constructor_that_crashes_over_captured_symbols_is_one_finding(lab):
    layout = (
        "struct registry {{ {}; }}; static int cells[8]; static struct registry one = {{.cells = cells, .size = 8}};"
    )
    getter = "struct registry *registry(void) { return &one; }"
    start = "__attribute__((constructor)) static void start(void) { registry()->cells[0]++; }"
    lab.library("framework", layout.format("long size; int *cells") + getter)
    lab.library("compiler", layout.format("int *cells; long size") + getter + start)
    loads = ['load("./libframework.so", os.RTLD_GLOBAL)', 'load("./libcompiler.so")']
    finding = lab.python("; ".join(loads)).finding
    assert (finding.rule, finding.severity, finding.library) == ("symbol-capture", "error", "libframework.so")
    assert "Load libcompiler.so before libframework.so" in finding.fix
    assert "loaded alone" in details(finding)["inferred"]
    assert lab.python("; ".join(reversed(loads))).status == 0


@pytest.mark.parametrize("is_linked_in", [True, False])
def test_weak_symbols_capture_only_from_a_linked_in_cpp_library(lab, is_linked_in):
    source = """
        #include <stdexcept>
        template <class T> struct Table {{ {}; __attribute__((noinline)) T first() {{ return *cells; }} }};
        extern "C" int {}(int is_wrong) {{
            if (is_wrong) throw std::runtime_error("wrong");
            int cell = 1; Table<int> table; table.size = 8; table.cells = &cell; return table.first() + 1;
        }}
    """
    flags = ["-static-libstdc++"] * is_linked_in
    lab.library("old", source.format("long size; T *cells", "old"), "-O0", *flags, cxx=True)
    lab.library("new", source.format("T *cells; long size", "new_"), "-O0", cxx=True)
    loads = 'load("./libold.so", os.RTLD_GLOBAL); new = load("./libnew.so")'
    assert [each for each in lab.python(loads).report.findings if each.severity != "note"] == []
    [error] = [each for each in lab.python(f"{loads}; new.new_(0)").report.findings if each.severity != "note"]
    assert (error.rule, error.library) == ("symbol-capture" if is_linked_in else "crash", "libold.so")
