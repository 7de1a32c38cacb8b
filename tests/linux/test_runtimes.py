"""Finding BLAS and OpenMP runtimes, and the rules about their threads."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.runtime_files import PARALLEL, findings_of, loud, need, openmp_library, runtime_file, without_limits

from libtrace.capture.linux.cgroups import cpu_quota

CPUS = len(os.sched_getaffinity(0))
MULTIPLY = """
    numbers = [(ctypes.c_double * 640000)() for _ in range(3)]
    size, one = ctypes.byref(ctypes.c_int(800)), ctypes.byref(ctypes.c_double(1))
    blas.{}(b"N", b"N", size, size, size, one, numbers[0], size, numbers[1], size, one, numbers[2], size)
"""


@pytest.fixture
def parallel(lab):
    return openmp_library(lab, "parallel")


def test_scientific_stack_has_all_that_threadpoolctl_lists_and_no_warning(lab):
    need("scipy", "sklearn", "torch", "threadpoolctl")
    source = """
        import json, numpy, scipy.linalg, sklearn.cluster, threadpoolctl, torch
        sklearn.cluster.KMeans(2, n_init=1).fit(numpy.random.rand(3000, 4))
        (torch.ones(500, 500) @ torch.ones(500, 500)).sum()
        print(json.dumps([threadpoolctl.threadpool_info(), torch.__config__.show()]))
    """
    run = lab.python(source, env=without_limits())
    theirs, torch_build = json.loads(run.stdout)
    ours = {runtime.path: runtime for runtime in run.root.runtimes}
    for other in theirs:
        runtime = ours.pop(os.path.realpath(other["filepath"]))
        assert (runtime.kind, runtime.threads + 1) == (other["user_api"], other["num_threads"])
        assert runtime.version == other["version"] or other["version"] is None
    [mkl] = ours.values()
    assert (mkl.vendor, mkl.library, mkl.package, mkl.threads) == ("MKL", "libtorch_cpu.so", "torch", 0)
    assert f"Math Kernel Library Version {mkl.version}-" in torch_build
    assert {runtime.package for runtime in run.root.runtimes} == {"numpy", "scipy", "scikit-learn", "torch"}
    assert (loud(run), len(run.stderr.splitlines())) == ([], 1)
    assert len(lab.libtrace("report", run.trace).stdout.partition("\nProcess ")[0].splitlines()) <= 30


@pytest.mark.parametrize(
    ("name", "vendor", "package"),
    [(None, "GNU", "libgomp1"), ("libomp.so", "LLVM", "llvm-openmp"), ("libiomp5.so", "Intel", "intel-openmp")],
)
def test_openmp(lab, name, vendor, package):
    openmp_library(lab, "parallel", name and runtime_file(name))
    run = lab.python('load("./libparallel.so").parallel(5)  # load', env=without_limits(OMP_NUM_THREADS="7"))
    [runtime] = run.root.runtimes
    assert (runtime.kind, runtime.vendor, runtime.threads, runtime.load_site) == ("openmp", vendor, 4, lab.site("load"))
    assert (runtime.variables, re.search(r"\d\.\d", runtime.version) is not None) == ({"OMP_NUM_THREADS": "7"}, True)
    assert runtime.package == package or not (name or shutil.which("dpkg"))


@pytest.mark.parametrize(("name", "vendor", "threads"), [("libblis.so", "BLIS", 2), ("libmkl_rt.so", "MKL", 0)])
def test_blas_of_conda(lab, name, vendor, threads):
    source = f"    blas = load({str(runtime_file(name))!r})" + MULTIPLY.format("dgemm_")
    run = lab.python(source, env=without_limits(BLIS_NUM_THREADS="3"))
    [runtime] = [runtime for runtime in run.root.runtimes if runtime.kind == "blas"]
    assert (runtime.vendor, runtime.package, runtime.threads) == (vendor, vendor.lower(), threads)
    assert runtime.package_version.startswith(runtime.version)
    assert findings_of(run, "duplicate-runtime") == []


def test_renamed_copy(lab):
    shutil.copy(runtime_file("libomp.so"), lab.folder / "libengine.so")
    [runtime] = lab.python('load("./libengine.so")').root.runtimes
    assert (runtime.library, runtime.vendor, runtime.package, runtime.threads) == ("libengine.so", "LLVM", None, 0)


def test_linked_into_a_program_with_its_symbols_hidden(lab):
    main = """
        #include <pthread.h>
        static void *other_work(void *unused) { return unused; }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, other_work, 0); return parallel(3) - 3; }
    """
    code = lab.compile("main.o", PARALLEL + main, "-fopenmp", "-c")
    run = lab.traced(lab.compile("engine", "", code, "-l:libgomp.a"))
    assert [(each.library, each.vendor, each.threads) for each in run.root.runtimes] == [("engine", "GNU", 2)]


def test_finding_a_runtime_does_not_start_it(lab):
    source = f"load({str(runtime_file('libomp.so'))!r}); print(len(os.listdir('/proc/self/task')))"
    run = lab.python_same_as_untraced(source, env={**os.environ, "KMP_VERSION": "1"})  # it would print at its start
    assert (run.stdout, run.stderr, [runtime.vendor for runtime in run.root.runtimes]) == ("1\n", "", ["LLVM"])


@pytest.mark.parametrize("is_stripped", [False, True])
def test_omp_error_15_names_both_runtimes_and_who_loaded_each(lab, is_stripped):
    intel = lab.folder / "libiomp5.so"
    shutil.copy(runtime_file("libiomp5.so"), intel)
    if is_stripped:
        subprocess.run(["strip", intel], check=True)
    openmp_library(lab, "first", runtime_file("libomp.so"))
    openmp_library(lab, "second", intel)
    run = lab.python("""
        first = load("./libfirst.so")  # first
        second = load("./libsecond.so")  # second
        first.parallel(2)
        second.parallel(2)
    """)
    [finding] = loud(run)
    assert "OMP: Error #15: Initializing libiomp5.so" in run.stderr
    assert (finding.rule, finding.cause, finding.library) == ("duplicate-runtime", "refused-to-start", "libiomp5.so")
    details = {detail.label: detail.text for detail in finding.details}
    assert re.search(r"LLVM OpenMP .*libomp.so, from llvm-openmp .*at main.py:2, for libfirst.so", details["running"])
    assert re.search(r"Intel OpenMP .*libiomp5.so, loaded at main.py:3, for libsecond.so", details["failed"])
    assert ("inferred" in details, "KMP_DUPLICATE_LIB_OK" in finding.fix) == (is_stripped, False)


def test_two_runtimes_that_get_along_are_a_note(lab, parallel):
    openmp_library(lab, "other", runtime_file("libomp.so"))
    run = lab.python('load("./libparallel.so").parallel(1); load("./libother.so").parallel(1); os.abort()')
    [note] = findings_of(run, "duplicate-runtime")
    assert (note.severity, note.library, [finding.rule for finding in loud(run)]) == ("note", "libomp.so", ["crash"])


def test_oversubscription_counts_the_processes_that_run_at_once(lab, parallel):
    source = f"""
        import subprocess
        work = "import ctypes; ctypes.CDLL('./libparallel.so').parallel({CPUS + 1}); print(flush=True); open(0).read()"
        start = lambda: subprocess.Popen([sys.executable, "-c", work], stdin=-1, stdout=-1)
        start().communicate()
        children = [start(), start(), start()]
        for child in children: child.stdout.readline()
        for child in children: child.communicate()
    """
    run = lab.python(source)
    finding = run.finding
    assert (finding.rule, finding.severity, finding.library) == ("oversubscription", "note", "libgomp.so.1")
    assert f"pools in 3 processes have {3 * (CPUS + 1)} threads" in finding.message
    assert sorted(finding.processes) == sorted(process.id for process in run.report.processes[2:])


def test_oversubscription_goes_by_the_affinity_mask_and_by_threads_that_were_started(lab, parallel):
    if CPUS < 2 or cpu_quota(Path("/proc/self")):
        pytest.skip("it needs two CPUs, with no quota")
    work = 'load("./libparallel.so").parallel(2)'
    assert lab.python(work, env=without_limits(OMP_NUM_THREADS="64", OMP_PROC_BIND="true")).report.findings == []
    finding = lab.python(f"os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); {work}").finding
    assert (finding.cause, "2 threads, counting their callers, and only 1 CPU" in finding.message) == ("affinity", True)


def test_oversubscription_goes_by_the_quota(lab, parallel):
    run = lab.python('load("./libparallel.so").parallel(2)')
    records = [json.loads(line) for line in run.trace.read_text().splitlines()]
    next(record for record in records if record["type"] == "start")["cpu_quota"] = 0.5
    run.trace.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    assert "a cgroup quota of only 1 CPU" in run.finding.message or CPUS == 1


@pytest.mark.parametrize(
    ("groups", "mount", "files", "quota"),
    [
        (
            "0::/job/step",
            "/ {} rw - cgroup2 none rw",
            {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 1"},
            2.5,
        ),
        (
            "3:cpu,cpuacct:/box",
            "/box {} rw - cgroup none rw,cpu",
            {"cpu.cfs_quota_us": "50", "cpu.cfs_period_us": "100"},
            0.5,
        ),
        ("3:cpu:/", "/ {} rw - cgroup none rw,cpu", {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100"}, None),
    ],
    ids=["version 2, set above", "version 1, in a container", "no limit"],
)
def test_quota_is_read_from_the_files_of_a_cgroup(tmp_path, groups, mount, files, quota):
    mounts = f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:2 {mount.format(tmp_path)}\n"
    for name, text in {**files, "cgroup": groups, "mountinfo": mounts}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == quota


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("OMP_NUM_THREADS", None, None),
        (None, "OMP_NUM_THREADS", "too-late"),
        ("MKL_NUM_THREADS", None, "not-read"),
        (None, "NUMEXPR_NUM_THREADS", None),
    ],
)
def test_thread_limit(lab, before, after, cause):
    if CPUS < 2:
        pytest.skip("it needs two CPUs")
    need("numpy")
    source = f'os.environ["{before}"] = "1"\nimport numpy\nos.environ["{after}"] = "1"'
    run = lab.python(source, env=without_limits())
    notes = findings_of(run, "thread-limit-ignored")
    assert [(note.cause, note.severity, note.path) for note in notes] == [
        (cause, "note", run.root.runtimes[0].path)
    ] * bool(cause)
    assert [step.where for note in notes for step in note.history[1:]] == ["main.py:4"] * (cause == "too-late")


def test_limit_for_a_runtime_that_reads_it_at_its_first_use_is_in_time(lab):
    openmp_library(lab, "parallel", runtime_file("libomp.so"))
    run = lab.python('library = load("./libparallel.so"); os.environ["OMP_NUM_THREADS"] = "1"; library.parallel(2)')
    assert (findings_of(run, "thread-limit-ignored"), run.root.runtimes[0].variables) == ([], {"OMP_NUM_THREADS": "1"})


def test_pools_and_forks_are_on_the_timeline(lab, parallel):
    run = lab.python("""
        load("./libparallel.so").parallel(3)
        os.fork() or os._exit(0)  # fork
        os.wait()
    """)
    timeline = json.loads(lab.libtrace("export", run.trace, "-o", "-").stdout)["traceEvents"]
    counts = [(event["name"], event["args"]["threads"]) for event in timeline if event["ph"] == "C"]
    assert counts[-2:] == [("threads of libgomp.so.1", 2), ("threads of libgomp.so.1", 0)]
    forks = [(event["pid"], event["args"]["site"]) for event in timeline if event["cat"] == "fork"]
    assert sorted(forks) == sorted((process.pid, lab.site("fork")) for process in run.report.processes)


def test_attach_finds_a_pool_that_is_there(targets, parallel):
    target = targets.python('os.environ["OMP_NUM_THREADS"] = "9"; load("./libparallel.so").parallel(4); pause()')
    [runtime] = target.await_sleep().start_attach("--duration", "0.5").result().root.runtimes
    assert (runtime.vendor, runtime.threads, runtime.variables) == ("GNU", 3, {"OMP_NUM_THREADS": "9"})
