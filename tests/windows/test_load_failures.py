"""Each cause of a failed load on Windows."""

import json
import subprocess
import uuid
from pathlib import Path

import pytest
from support.environments import details, install, moved
from support.runtime_files import loud

from windows.bench import GCC, IS_NATIVE
from windows.lab import KERNEL

pytestmark = pytest.mark.wine

USER = "int scale(int); EXPORT int use(void) { return scale(1); }"
SITE = "env/Lib/site-packages"


def failure(run):
    [finding] = loud(run)
    assert (finding.rule, finding.severity) == ("load-failure", "error"), run.stderr
    return finding


def with_version(lab, version):
    script = f"1 VERSIONINFO FILEVERSION {version.replace('.', ',')} BEGIN END"
    subprocess.run(
        [GCC.replace("gcc", "windres"), "-o", "version.o"], input=script, text=True, cwd=lab.folder, check=True
    )
    return "version.o"


def test_not_found_is_an_error_or_a_note(lab):
    assert failure(lab.python('load("absent.dll")')).cause == "not-found"
    probed = lab.python('try: load("absent.dll")\nexcept OSError: pass\nsys.exit(1)')
    assert [(each.severity, each.library) for each in probed.report.findings] == [("note", "absent.dll")]


def test_field_report_of_fbgemm_without_its_openmp(lab):
    openmp = lab.library("libomp140.x86_64", KERNEL)
    torch = install(lab, "torch", "2.4.0", lab.library("fbgemm", USER, openmp.name), site=SITE)
    source = f"""
        try: load({lab.path(torch / "fbgemm.dll")!r})
        except OSError as error: raise OSError("Error loading fbgemm.dll or one of its dependencies") from error
    """
    openmp = moved(openmp, "aside")
    finding = failure(lab.python(source))
    assert (finding.cause, finding.message) == (
        "missing-dependency",
        "fbgemm.dll is there, but it needs libomp140.x86_64.dll, which was not found",
    )
    assert f"the folder of the DLL asked for ({lab.path(torch)}); the program's folder" in details(finding)["searched"]
    assert (finding.fix.startswith("Upgrade torch"), "download" in finding.fix.lower()) == (True, False)
    finding = failure(
        lab.python(f"os.environ['PATH'] += {';' + lab.path(openmp.parent)!r}\n" + source.replace("        ", ""))
    )
    assert f'os.add_dll_directory(r"{lab.path(openmp.parent)}")' in finding.fix


@pytest.mark.parametrize("asked", ["kernel.dll", "user.dll"])
def test_wrong_architecture(lab, kernel, asked):
    lab.library("user", USER, "kernel.dll")
    content = bytearray(kernel.read_bytes())
    at = int.from_bytes(content[60:64], "little") + 4
    content[at : at + 2] = b"\x64\xaa"
    kernel.write_bytes(content)
    finding = failure(lab.python(f'load("./{asked}")'))
    assert (finding.cause, finding.library, "built for arm64" in finding.message) == ("wrong-architecture", asked, True)


def test_dependency_whose_dll_main_refuses(lab):
    refusing = KERNEL + "BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *unused) { return FALSE; }"
    lab.library("kernel", refusing, with_version(lab, "1.2.3.4"))
    lab.library("first", "EXPORT int first(void) { return 1; }")
    lab.library("user", USER + "int first(void); EXPORT int more(void) { return first(); }", "first.dll", "kernel.dll")
    finding = failure(lab.python('load("./user.dll")'))
    assert (finding.cause, finding.library) == ("init-failed", "user.dll")
    assert details(finding)["starting"] == f"{lab.path('kernel.dll')} (version 1.2.3.4)"


def test_field_report_of_c10_and_an_old_msvcp140(lab):
    """The runtime has another name here, as conda's Python brings the real one."""
    lock = "EXPORT int _Mtx_lock(int **mutex) {{ return {}; }}"
    old = lab.library("msvcp14x", lock.format("**mutex"), with_version(lab, "14.26.28720.3"))
    qt = install(
        lab,
        "PyQt5",
        "5.15",
        lab.library("Qt5Core", "int _Mtx_lock(); EXPORT int use() { return _Mtx_lock(); }", old.name),
        old,
        site=SITE,
    )
    new = lab.library("msvcp14x", lock.format("0"), with_version(lab, "14.44.35211.0"))
    start = """int _Mtx_lock(int **), *mutex;
        BOOL WINAPI DllMain(HINSTANCE self, DWORD why, void *unused) { return why != 1 || !_Mtx_lock(&mutex); }"""
    torch = install(lab, "torch", "2.9.0", lab.library("c10", start, new.name), new, site=SITE)
    loads = [f"load({lab.path(path)!r})" for path in (qt / "Qt5Core.dll", torch / "c10.dll")]
    finding = failure(lab.python("\n".join(loads)))
    assert (
        finding.message == "c10.dll did not load, as the initializer of c10.dll faulted in msvcp14x.dll 14.26.28720.3"
    )
    assert details(finding)["used"].startswith(
        f"{lab.path(qt / 'msvcp14x.dll')} (version 14.26.28720.3; PyQt5 5.15, pip), loaded for Qt5Core.dll at main.py:2"
    )
    assert ("14.44.35211.0" in details(finding)["newer"], finding.fix) == (
        True,
        "Import torch before PyQt5.",
    )
    assert loud(lab.python("\n".join(reversed(loads)))) == []


@pytest.fixture
def system_file(lab):
    """A path in System32 whose name no other test has."""
    variables = lab.bench.environment
    root = Path(variables["SYSTEMROOT"]) if IS_NATIVE else Path(variables["WINEPREFIX"], "drive_c", "windows")
    path = root / "system32" / f"msvcp{uuid.uuid4().hex}.dll"
    try:
        path.touch()
    except PermissionError:
        pytest.skip("writing to System32 takes an administrator")
    yield path
    path.unlink()


def old_and_new_runtime(lab, name):
    """Returns the bytes of each. c10.dll faults in the old one as it starts."""
    lock = "EXPORT int _Mtx_lock(int **mutex) {{ return {}; }}"
    old = lab.library(name, lock.format("**mutex"), with_version(lab, "14.26.28720.3")).read_bytes()
    new = lab.library(name, lock.format("0"), with_version(lab, "14.44.35211.0"))
    start = """int _Mtx_lock(int **), *mutex;
        BOOL WINAPI DllMain(HINSTANCE self, DWORD why, void *unused) { return why != 1 || !_Mtx_lock(&mutex); }"""
    lab.library("c10", start, new.name)
    return old, moved(new, "bundled").read_bytes()


def test_old_runtime_gets_the_fix_that_fits_its_place(lab, system_file):
    old, new = old_and_new_runtime(lab, system_file.stem)
    name, load_c10 = system_file.name, 'load("./c10.dll")'
    system_file.write_bytes(old)
    assert failure(lab.python(f"load({name!r}); {load_c10}")).fix == "Update Microsoft's Visual C++ Redistributable."
    system_file.write_bytes(new)
    (lab.folder / name).write_bytes(old)
    assert failure(lab.python(load_c10)).fix.startswith(
        f"Rename or remove {lab.path(name)}, which Windows finds before"
    )
    load_private = f"load({lab.path(moved(lab.folder / name, 'private'))!r})"
    fix = failure(lab.python(f"{load_private}; {load_c10}")).fix
    assert fix == f"Load c10.dll before {name}, which main.py:2 loads."
    assert lab.run(lab.interpreter, lab.script(f"{load_c10}; {load_private}")).returncode == 0


def test_winmode_0_passes_over_an_added_folder(lab, system_file):
    system_file.write_bytes(old_and_new_runtime(lab, system_file.stem)[0])
    source = f"os.add_dll_directory({lab.path('bundled')!r}); load({lab.path('c10.dll')!r}, winmode=0)"
    advice, _, load_first = failure(lab.python(source)).fix.partition(" Or load that copy first: ")
    assert advice == "Drop winmode=0, with which the folders of os.add_dll_directory are not searched."
    for mended in (source.replace(", winmode=0", ""), f"{load_first}; {source}"):
        assert lab.run(lab.interpreter, lab.script(mended)).returncode == 0


@pytest.mark.parametrize("call", ["use_on_thread", "use"])
def test_delay_loaded_dll_that_is_missing(lab, kernel, call):
    (lab.folder / "kernel.def").write_text("LIBRARY kernel.dll\nEXPORTS\nscale\n")
    subprocess.run([GCC.replace("gcc", "dlltool"), "-d", "kernel.def", "-y", "delayed.a"], cwd=lab.folder, check=True)
    on_thread = "EXPORT void use_on_thread(void) { WaitForSingleObject(CreateThread(0, 0, use, 0, 0, 0), INFINITE); }"
    lab.library("user", USER + on_thread, "delayed.a", "-ldelayimp")
    copy, source = lab.path(moved(kernel, "aside")), f'load("./user.dll").{call}()'
    run = lab.python(source)
    finding = failure(run)
    assert (finding.library, finding.cause, len(run.report.findings)) == ("kernel.dll", "not-found", 1)
    assert finding.message == "user.dll delay-loads kernel.dll, which was not found"
    load_first = finding.fix.partition("Load that copy first: ")[2]
    assert load_first == f'ctypes.CDLL(r"{copy}")'
    assert lab.run(lab.interpreter, lab.script(f"{load_first}; {source}")).returncode == 0
    if call == "use":
        (lab.folder / "aside" / "kernel.dll").unlink()
        assert failure(lab.python(source)).fix == "Install the package that has kernel.dll."


def test_name_that_is_tried_with_flags_that_need_a_path(lab, kernel):
    """As pywin32 does, for a healthy `import pythoncom`."""
    healthy = lab.python('assert not kernel32.LoadLibraryExW("kernel.dll", None, 0x1100); load("./kernel.dll")')
    assert (healthy.status, healthy.report.findings, len(healthy.stderr.splitlines())) == (0, [], 1)
    assert failure(lab.python('load("kernel.dll", winmode=0x1100)')).fix.endswith("give its full path.")


def test_function_that_a_dependency_lacks(lab):
    """Wine loads such a DLL all the same. So the record of the failure is constructed; the files are real."""
    kernel = lab.library("kernel", KERNEL)
    lab.library("user", USER, "kernel.dll")
    newer = moved(kernel, "newer")
    lab.library("kernel", "EXPORT int other(void) { return 1; }")
    source = f"""
        from libtrace import events
        from libtrace.analysis import analyze_runs, load_run
        from libtrace.enrich.failed_loads import diagnose
        from libtrace.enrich.installation import Installation
        run = load_run(__import__("pathlib").Path({lab.path(lab.trace)!r}))
        process = run.processes[-1]
        name = os.path.abspath("user.dll")
        run.apply(events.OpenFailed(t=run.last_time, pid=process.pid, name=name, code=127, flags=0x1100))
        installation = Installation("win32", run.processor)
        for fact in diagnose(run, installation, process, process.failed_loads[-1], is_thorough=True): run.apply(fact)
        [finding] = analyze_runs([run]).findings
        print(finding.cause, finding.symbol, *(each.text for each in finding.details if each.label == "would work"))
    """
    lab.python("pass")
    assert lab.run(lab.interpreter, lab.script(source)).stdout == f"undefined-symbol scale {lab.path(newer)}\n"


def test_why_names_the_rule_and_the_load_has_its_time(lab, kernel):
    lab.library("user", USER, "kernel.dll")
    folder = lab.path(moved(kernel, "added").parent)
    run = lab.python(f'os.add_dll_directory({folder!r}); load("./user.dll")')
    text = " ".join(lab.libtrace("why", "kernel.dll", lab.path(lab.trace)).stdout.split())
    assert ("user.dll needs kernel.dll" in text, f"found by os.add_dll_directory ({folder})" in text) == (True, True)
    assert run.libraries("user.dll")[0].load_duration > 0


def test_check_finds_a_missing_dll_and_a_missing_function(lab):
    openmp, old = lab.library("libomp140.x86_64", KERNEL), lab.library("old", KERNEL)
    install(lab, "gemm", "2.4.0", lab.library("fbgemm", USER, openmp.name), site=SITE)
    user = lab.library("user", USER, old.name)
    install(lab, "stale", "1.0", user, lab.library("old", "EXPORT int other(void) { return 0; }"), site=SITE)
    command = [*lab.libtrace_command, "check", "--python", lab.interpreter, "--format", "json"]
    checked = lab.run(*command, env={"PYTHONPATH": f"{lab.bench.environment.get('PYTHONPATH', '')};{lab.path(SITE)}"})
    errors = [each for each in json.loads(checked.stdout)["findings"] if each["severity"] != "note"]
    assert [(each["package"], each["cause"]) for each in errors] == [
        ("gemm", "missing-dependency"),
        ("stale", "undefined-symbol"),
    ]
