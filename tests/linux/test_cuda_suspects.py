"""Which launch a sticky error is put down to. Every test here runs against a test double for a GPU."""

import os
import signal
import sys

import pytest
from support.cuda_double import CLIENT
from support.environments import details
from support.runtime_files import loud

import libtrace

PYTHONS = [path for path in os.environ.get("LIBTRACE_TEST_PYTHONS", "").split(":") if path and "3.7" not in path]
# As PyTorch's autograd engine does, it keeps one thread, and the caller waits for that.
ENGINE = """
    #include <pthread.h>
    #include <semaphore.h>
    #include <signal.h>
    static sem_t asked, done;
    static const char *kernel;
    static void *work(void *blocks_signals) {
        sigset_t all;
        sigfillset(&all);
        if (blocks_signals) pthread_sigmask(SIG_BLOCK, &all, 0);
        for (void *function;; sem_post(&done)) {
            sem_wait(&asked);
            cuModuleGetFunction(&function, 0, kernel);
            cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0L, 0L, 0L);
        }
    }
    void start(long blocks_signals) { pthread_t thread; pthread_create(&thread, 0, work, (void *)blocks_signals); }
    void begin(const char *name) { kernel = name; sem_post(&asked); }
    void finish(void) { sem_wait(&done); }
    void backward(const char *name) { begin(name); finish(); }
"""


@pytest.fixture
def engine(lab, double):
    lab.library("engine", ENGINE, "-L.", "-l:libcuda.so.1")


def suspects(run):
    [finding] = loud(run)
    return [(each.kernels, each.site) for each in finding.cuda.suspects]


@pytest.mark.parametrize("python", [None, *PYTHONS], ids=lambda path: path and path.split("/")[-3])
def test_suspect_has_its_library_and_the_users_line_however_many_launches_follow(lab, double, python):
    source = """
        launch("good"), client.wait_for_all()
        def forward():
            launch("?700")  # bad
        forward()
        for _ in range(20_000): launch("_ZN2at6native4fillEv")  # later
        client.wait_for_all()
    """
    run = double(source, interpreter=python)
    bad, later = run.finding.cuda.suspects
    assert (bad.kernels, bad.library, bad.site, bad.launches) == (["?700"], "libclient.so", lab.site("bad"), 1)
    assert [frame.function for frame in bad.python_stack] == ["launch", "forward", "<module>"]
    assert (later.kernels, later.site, later.launches) == (["at::native::fill()"], lab.site("later"), 20_000)
    assert 'by libclient.so, in launch, at main.py:9 launch("?700") # bad' in " ".join(run.stderr.split())


def test_line_that_has_run_well_before_comes_after_a_new_one(lab, double):
    run = double("""
        for step in range(3):
            if step == 2: launch("?700")  # new
            launch("usual")  # usual
            client.wait_for_all()
    """)
    assert suspects(run) == [(["?700"], lab.site("new")), (["usual"], lab.site("usual"))]
    assert [each.launches for each in run.finding.cuda.suspects] == [1, 1]


@pytest.mark.parametrize(("path", "lines", "site"), [('"a.py"', 1, "a.py:50"), ('"a%02d.py" % number', 0, "a49.py:1")])
def test_code_that_takes_the_place_of_freed_code_gets_its_own_line(double, path, lines, site):
    run = double(f"""
        for number in range(50):
            client.wait_for_all()
            exec(compile("\\n" * (number * {lines}) + "launch(name)", {path}, "exec"), dict(launch=launch, name="same"))
        launch("!700"), client.wait_for_all()
    """)
    assert (["same"], site) in suspects(run)


def test_event_clears_only_what_came_before_it(lab, double):
    run = double("""
        launch("before", 8), launch("elsewhere", 9), driver.cuEventRecord(77, 8)
        launch("?700", 8), driver.cuEventSynchronize(77), client.wait_for_all()
    """)
    assert run.finding.cuda.kernels == ["?700", "elsewhere"]


def test_kernel_on_a_thread_with_no_python_gets_the_line_that_waits_for_it(lab, double, engine):
    run = double("""
        engine = load("./libengine.so"); engine.start(0)
        engine.backward(b"first")  # first
        engine.backward(b"?700")  # second
        client.wait_for_all()
    """)
    assert suspects(run) == [(["?700"], lab.site("second")), (["first"], lab.site("first"))]
    assert {(each.library, each.is_indirect) for each in run.finding.cuda.suspects} == {("libengine.so", True)}


def test_backward_pass_is_put_down_to_the_thread_that_started_it(lab, double, engine):
    (lab.folder / "site-packages/torch/autograd").mkdir(parents=True)
    lab.script("def run_backward(engine): engine.backward(b'?700')", "site-packages/torch/autograd/graph.py")
    run = double("""
        import runpy
        run_backward = runpy.run_path(sys.path[-1] + "/torch/autograd/graph.py")["run_backward"]
        engine = load("./libengine.so"); engine.start(0)
        trained, fetched = threading.Event(), threading.Event()
        def train():
            launch("forward"), trained.set(), fetched.wait(), client.wait_for_all()
            run_backward(engine)  # pass
        (trainer := threading.Thread(target=train)).start()
        trained.wait(), launch("prefetch"), fetched.set(), trainer.join(), client.wait_for_all()
    """)
    assert suspects(run) == [(["?700"], lab.site("pass"))]
    assert "in the backward pass started at main.py" in details(run.finding)["launched"]


@pytest.mark.parametrize("python", [None, *PYTHONS[-2:]], ids=lambda path: path and path.split("/")[-3])
@pytest.mark.parametrize(("blocks_signals", "action"), [(0, "SIG_DFL"), (1, "SIG_DFL"), (0, "SIG_IGN")])
def test_frames_that_change_under_a_launching_thread_do_no_harm(double, engine, blocks_signals, action, python):
    source = f"""
        signal.signal(signal.SIGSEGV, signal.{action})
        engine = load("./libengine.so"); engine.start({blocks_signals})
        def dive(depth): return depth and dive(depth - 1)  # it maps and unmaps the memory for its frames
        def visit(): launch("visitor"), engine.begin(b"work"), dive(900)
        for _ in range(300):
            (visitor := threading.Thread(target=visit)).start()
            visitor.join(), engine.finish(), engine.begin(b"work"), dive(900), engine.finish()
        print("done")
    """
    run = double(source, interpreter=python)
    assert (run.status, run.stdout, run.report.findings, run.records("fault")) == (0, "done\n", [], [])


def test_unreadable_frame_is_survived_under_the_programs_own_handler(lab, double):
    """The link from a frame to its caller is spoiled, as if that had just been freed."""
    if sys.version_info[:2] != (3, 11):
        pytest.skip("it knows the frames of Python 3.11")
    run = double("""
        import faulthandler; faulthandler.enable()
        def spoil():
            link = ctypes.c_long.from_address(ctypes.c_long.from_address(id(sys._getframe()) + 24).value + 48)
            caller, link.value = link.value, 4096
            client.launch(b"?700", None, None)  # bad
            link.value = caller
        spoil(), client.wait_for_all()
    """)
    assert (run.status, "Fatal" in run.stderr, suspects(run)) == (0, False, [(["?700"], lab.site("bad"))])


def test_assertion_leaves_the_launches_of_its_function(lab, double):
    run = double("""
        sys.stderr.write("epoch 3: 50%"), sys.stderr.flush()
        launch("_Z14checked_lookupPi")  # bad
        for name in ("_Z6lookupPi", "other"): launch(name)
        client.wait_for_all()
    """)
    facts = run.finding.cuda
    assert (suspects(run), facts.kernels) == ([(["checked_lookup(int*)"], lab.site("bad"))], ["checked_lookup(int*)"])
    assert (facts.source, facts.assertion, len(run.records("cuda-assert"))) == ("ops/lookup.cu:12", "index < size", 1)
    assert run.stderr.count("Assertion `index < size` failed.\n") == 32


def test_assertion_in_a_lambda_puts_the_kernel_that_is_named_like_its_file_first(lab, double):
    run = double("""
        text = ctypes.create_string_buffer(b"/src/ScatterGatherKernel.cu:163: operator()")
        ctypes.c_void_p.in_dll(driver, "assertion").value = ctypes.addressof(text)
        launch("_ZN2at6native22checked_scatter_gatherEv")  # bad
        launch("mine")  # later
        client.wait_for_all()
    """)
    assert [site for _, site in suspects(run)] == [lab.site("bad"), lab.site("later")]


def test_assertion_that_is_written_in_pieces_is_read_and_nothing_else_of_stderr(lab, double):
    run = double(r"""
        launch("lookup"), launch("other")
        os.write(2, b"train.py:3: my " + b"secret\n")
        line = b"a.cu:7: lookup: block: [0,0,0], thread: [1,0,0] Assertion `x` failed.\n"
        os.write(2, line[:20]), os.write(2, line[20:]), launch("!710"), client.wait_for_all()
    """)
    assert (run.finding.cuda.kernels, "my secret" in lab.trace.read_text()) == (["lookup"], False)


def test_replay_of_a_graph_gets_its_own_line(lab, double):
    run = double("""
        driver.cuStreamBeginCapture_v2(8, 0)
        launch("checked_lookup", 8)  # captured
        launch("harmless", 8); bad = end_capture(driver, 8)
        driver.cuStreamBeginCapture_v2(8, 0), launch("harmless", 8); good = end_capture(driver, 8)
        driver.cuStreamBeginCapture_v2(8, 0), launch("checked_lookup", 8); never_replayed = end_capture(driver, 8)
        driver.cuGraphLaunch(bad, 8)  # replayed
        driver.cuGraphLaunch(good, 8)
        launch("later"), client.wait_for_all()
    """)
    [suspect] = run.finding.cuda.suspects
    assert (suspect.is_graph, suspect.kernels) == (True, ["checked_lookup"])
    assert (suspect.site, suspect.capture_site) == (lab.site("replayed"), lab.site("captured"))


def test_launch_that_was_only_captured_is_no_suspect(lab, double):
    run = double("""
        driver.cuStreamBeginCapture_v2(8, 0), launch("captured", 8), launch("?700", 9)
        end_capture(driver, 8), client.wait_for_all()
    """)
    assert run.finding.cuda.kernels == ["?700"]


def test_experiment_with_blocking_launches_names_the_one_kernel(lab, double):
    run = double("""
        launch("earlier")
        launch("?700")  # bad
        launch("later"), client.wait_for_all()
    """)
    experiment = run.finding.experiment
    assert (len(suspects(run)), experiment.command.startswith("CUDA_LAUNCH_BLOCKING=1 libtrace run --cuda ")) == (
        3,
        True,
    )
    lab.libtrace(experiment.argv[1], "-o", "again.jsonl", *experiment.argv[2:], env=os.environ | experiment.environment)
    [finding] = libtrace.analyze(lab.folder / "again.jsonl").findings
    assert [(each.kernels, each.site) for each in finding.cuda.suspects] == [(["?700"], lab.site("bad"))]
    assert (finding.cuda.kernels, finding.experiment) == (["?700"], None)


@pytest.mark.parametrize("ending", ["pass", "os._exit(1)", "os.abort()", "os.fork() and os.wait()"])
def test_count_of_echoes_is_true(double, ending):
    run = double(f"""
        launch("!700")
        for _ in range(100_123): driver.cuMemAlloc_v2(None, 1)
        {ending}
    """)
    assert (run.finding.cuda.echoes, len(run.records("cuda-echo")) < 1600) == (100_122, True)


def test_count_of_echoes_in_a_killed_process_is_a_lower_bound(double):
    run = double("""
        launch("!700")
        for _ in range(5000): driver.cuMemAlloc_v2(None, 1)
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    assert (run.status, 4950 <= run.report.findings[0].cuda.echoes < 5000) == (-signal.SIGKILL, True)
    assert "repeated the error at least 4,9" in run.stderr


@pytest.mark.parametrize("ending", ["sys.exit(1)", "os.abort()"])
def test_run_without_the_option_that_ends_over_a_sticky_error_suggests_it(double, ending):
    run = double(f'launch("?700"), client.wait_for_all(), {ending}', flags=[])
    finding = run.finding
    assert (finding.rule, finding.severity, finding.cuda.code, finding.cuda.suspects) == (
        "cuda-error",
        "error",
        700,
        [],
    )
    assert "to confirm libtrace run --cuda " in run.stderr


@pytest.mark.parametrize(("failure", "code"), [("driver.cuMemAlloc_v2(None, 5000)", 2), ('launch("unfit")', 209)])
def test_run_without_the_option_that_ends_after_a_lesser_error_says_so(double, failure, code):
    summary = double(f"assert not {failure}", flags=[]).stderr.partition("libtrace: ")[2]
    assert (f"may be the reason: CUDA error {code}:" in summary, "libtrace run --cuda " in summary) == (True, True)
    assert "No faults" not in summary


@pytest.mark.parametrize("rest", ["pass", 'launch("smaller"), {}["rate"]'])
def test_run_without_the_option_that_goes_on_from_an_error_is_told_nothing(double, rest):
    assert double(f'driver.cuMemAlloc_v2(None, 5000), launch("unfit"); {rest}', flags=[]).report.findings == []


def test_users_line_is_found_under_many_frames_of_a_package(lab, double):
    run = double("""
        through(200, "first")  # first
        through(200, "first")  # second
        through(200, "?700"), client.wait_for_all()  # bad
    """)
    assert [site for _, site in suspects(run)] == [lab.site(mark) for mark in ("bad", "second", "first")]


def test_kernels_of_nvidias_libraries_come_after_the_programs_own(lab, double):
    lab.compile("libcublas.so.13", CLIENT, "-shared", "-fPIC", "-L.", "-l:libcuda.so.1")
    run = double("""
        launch("?700")  # bad
        load("./libcublas.so.13").launch(b"unheard_of", None, None)
        launch("ampere_sgemm_128x64_nn"), client.wait_for_all()
    """)
    assert (len(suspects(run)), suspects(run)[0]) == (3, (["?700"], lab.site("bad")))


@pytest.mark.parametrize(
    "function", ["float gather(float *)", "Array<T>::Array(int)", "lambda [](int)->auto::operator()"]
)
def test_assertion_in_a_helper_clears_no_kernel(lab, double, function):
    run = double(f"""
        text = ctypes.create_string_buffer(b"k.cu:9: {function}")
        ctypes.c_void_p.in_dll(driver, "assertion").value = ctypes.addressof(text)
        launch("checked")  # bad
        launch("gather"), launch("_Z4fillI5ArrayEvv"), client.wait_for_all()
    """)
    assert (["checked"], lab.site("bad")) in suspects(run)


def test_graph_whose_kernels_are_unknown_is_not_cleared_by_an_assertion(lab, double):
    run = double("""
        driver.cuGraphLaunch(ctypes.byref(ctypes.c_int(0)), 8)  # unknown
        launch("checked_lookup"), client.wait_for_all()  # bad
    """)
    assert suspects(run) == [(["checked_lookup"], lab.site("bad")), ([], lab.site("unknown"))]


def test_blocking_launch_is_named_for_sure_only_if_it_gave_the_error(lab, double):
    blocking = os.environ | {"CUDA_LAUNCH_BLOCKING": "1"}
    run = double('launch("good"), launch("refused"), launch("?700")', env=blocking)
    assert (run.finding.cuda.kernels, "came from this one" in run.stderr) == (["?700"], True)
    assert "came from this one" not in double('launch("!700"), client.wait_for_all()', env=blocking).stderr


def test_waits_that_lag_behind_leave_only_the_last_launches(double):
    run = double("""
        for step in range(500): launch("step", 8), driver.cuEventSynchronize(77), driver.cuEventRecord(77, 8)
        launch("?700"), client.wait_for_all()
    """)
    assert [(each.kernels, each.launches) for each in run.finding.cuda.suspects] == [(["?700"], 1), (["step"], 1)]


def test_forgotten_launches_are_said(double):
    run = double("""
        for stream in range(3, 60_000): launch("spread", stream)
        launch("?700"), client.wait_for_all()
    """)
    assert "forgotten" in details(run.finding)["unknown"]


def test_abort_with_a_reason_of_its_own_stays_a_crash(double):
    run = double('launch("?700"), client.wait_for_all(), getattr(load(None), "__assert_fail")(b"a", b"b.c", 1, b"f")')
    assert [each.rule for each in loud(run)] == ["cuda-error", "crash"]


def test_abort_after_a_lesser_error_without_the_option_gets_the_lead(double):
    assert "may be the reason: CUDA error 2:" in double("driver.cuMemAlloc_v2(None, 5000), os.abort()", flags=[]).stderr
