"""Loads, unloads and failed loads, with their Python lines."""

import os

import pytest

from windows.bench import IS_NATIVE, windows_python
from windows.lab import KERNEL

pytestmark = pytest.mark.wine

USER = "int scale(int); EXPORT int use(void) { return scale(1); }"
DEFAULT_FOLDERS, DLL_FOLDER = 0x1000, 0x100
VERSIONS = os.environ.get("LIBTRACE_TEST_WINDOWS_PYTHONS", "3.11").split()


def test_only_real_maps_and_unmaps_count(lab, kernel):
    lab.library("user", USER, "kernel.dll")
    run = lab.python("""
        user = load("./user.dll")  # load
        again = load("./user.dll")
        close(user._handle)
        close(again._handle)  # unload
        kernel32.LoadLibraryExW(os.path.abspath("kernel.dll"), None, 2)
    """)
    for name in ("user.dll", "kernel.dll"):
        [library] = run.libraries(name)
        assert (library.path, library.load_site, library.unload_site) == (
            lab.path(name),
            *map(lab.site, ("load", "unload")),
        )
    assert [library.unload_time for library in run.libraries("ntdll.dll")] == [None]


def test_every_load_library_is_seen(lab, kernel):
    calls = ["A(b'./kernel.dll')", "W('./kernel.dll')", "ExA(b'./kernel.dll', None, 0)", "ExW('./kernel.dll', None, 0)"]
    lines = [f"kernel32.LoadLibrary{call}; close(handle('kernel.dll'))  # {index}" for index, call in enumerate(calls)]
    run = lab.python("handle = kernel32.GetModuleHandleW; handle.restype = ctypes.c_void_p\n" + "\n".join(lines))
    sites = [(library.load_site, library.unload_site) for library in run.libraries("kernel.dll")]
    assert sites == [(lab.site(index),) * 2 for index in range(len(calls))]


def test_failed_load_has_all_that_steered_the_search(lab, kernel):
    lab.library("user", USER, "kernel.dll")
    (lab.folder / "hidden").mkdir()
    kernel.rename(lab.folder / "hidden" / "kernel.dll")
    run = lab.python("""
        os.environ["PATH"] = os.path.abspath("hidden") + ";C:\\\\other"
        os.mkdir("kept"), os.mkdir("dropped")
        os.add_dll_directory(os.path.abspath("kept"))
        os.add_dll_directory(os.path.abspath("dropped")).close()
        kernel32.SetDllDirectoryW("C:\\\\legacy")
        load("./user.dll")  # load
    """)
    [load] = [load for load in run.root.failed_loads if load.name == lab.path("user.dll")]
    assert (run.status, load.code, load.flags, load.site) == (1, 126, DEFAULT_FOLDERS | DLL_FOLDER, lab.site("load"))
    assert load.message.endswith("user.dll: it, or a DLL that it needs, was not found (error 126)")
    assert (load.search_path, load.dll_directory) == ([lab.path("hidden"), r"C:\other"], r"C:\legacy")
    assert [folder for folder in load.added_directories if lab.path("") in folder] == [lab.path("kept")]
    assert (load.cwd, run.libraries("user.dll")) == (lab.path(""), [])


def test_error_codes_stay_the_programs(lab):
    lab.library("refusing", "BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *unused) { return FALSE; }")
    (lab.folder / "text.dll").write_text("no library" * 100)
    run = lab.python_same_as_untraced("""
        api = ctypes.WinDLL("kernel32", use_last_error=True)
        for name in ("absent", "refusing", "text"):
            print(api.LoadLibraryW(f"./{name}.dll"), ctypes.get_last_error())
    """)
    assert [load.code for load in run.root.failed_loads if load.name.startswith("./")] == [126, 1114, 193]


def test_names_beyond_ascii_and_like_escapes(lab):
    folder = lab.folder / "mod\u00e8les \u6a21\u578b \U0001f40d"
    folder.mkdir()
    lab.library("kernel", KERNEL).rename(folder / "xbeam.dll")
    script = lab.script(f"close(load({lab.path(folder / 'xbeam.dll')!r})._handle)  # both", folder / "main.py")
    [library] = lab.traced(lab.interpreter, lab.path(script)).libraries("xbeam.dll")
    assert (library.path, library.unload_site) == (lab.path(folder / "xbeam.dll"), lab.site("both", script))


@pytest.mark.parametrize("version", [None] if IS_NATIVE else VERSIONS)
def test_python_lines_and_phases(lab, kernel, version):
    interpreter = lab.path(windows_python(version) / "python.exe") if version else None
    source = """
        import atexit
        def open_kernel():
            return ctypes.cdll.LoadLibrary(os.path.abspath("kernel.dll"))  # load
        def finish(handle=open_kernel()._handle):
            close(handle)  # unload
        atexit.register(finish)
    """
    run = lab.python(source, interpreter=interpreter)
    [library] = run.libraries("kernel.dll")
    assert (library.load_site, library.unload_site, run.report.findings) == (lab.site("load"), lab.site("unload"), [])
    assert [step.phase for step in run.root.shutdown if step.unloaded == ["kernel.dll"]] == ["python-atexit"]
    assert [phase.name for phase in run.root.phases][-3:] == [
        "python-finalized",
        "exit-handlers",
        "library-destructors",
    ]
