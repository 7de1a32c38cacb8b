"""Jobs of many ranks."""

import json
import os
import shutil
import sys

import pytest
from support.lab import KERNEL
from support.runtime_files import loud, need

import libtrace
from libtrace.knowledge.launchers import LAUNCHERS

CRASH = "ctypes.string_at(8)"


def ranked(lab, rank, source, *, host=None, skew=0, **variables):
    """Traces one rank into the job's folder. With `host`, its trace then says that it ran there."""
    path = lab.folder / "job" / f"{rank}.jsonl"
    path.parent.mkdir(exist_ok=True)
    environment = {**os.environ, "SLURM_PROCID": str(rank), **variables}
    lab.libtrace("run", "-o", path, sys.executable, lab.script(source), env=environment)
    if host:
        header, rest = path.read_text().split("\n", 1)
        fields = json.loads(header)
        path.write_text(
            json.dumps({**fields, "host": host, "epoch": fields["epoch"] + skew}, separators=",:") + "\n" + rest
        )
    return path


def test_torchrun_with_one_crashing_rank(lab):
    need("torch")
    script = lab.script(f"""
        import torch.distributed as group
        group.init_process_group("gloo"), group.barrier()
        if group.get_rank() == 1: {CRASH}
        time.sleep(60)
    """)
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    wrapper = ["sh", "-c", '"$@"; exit', "sh"]  # as a batch script is, it is given Slurm's rank 0
    run = lab.traced(
        *wrapper, sys.executable, *launcher, script, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "SLURM_PROCID": "0"}
    )
    [finding], job = loud(run), run.report.job
    assert (finding.ranks, run.root.rank, job.first_failed, job.killed) == ([1], None, [1], [0])
    assert sorted(each.rank for each in run.report.processes if each.rank is not None) == [0, 1]
    assert "Rank 1 failed first: pid" in run.stderr


def test_exception_of_the_first_rank_is_named_and_not_the_launchers(lab):
    rank = lab.script('time.sleep(60) if os.environ["RANK"] == "0" else {}["cells"]', "rank.py")
    run = lab.python(f"""
        import subprocess
        ranks = [subprocess.Popen([sys.executable, {str(rank)!r}], env=os.environ | {{"RANK": each}}) for each in "01"]
        ranks[1].wait(), time.sleep(0.5), ranks[0].terminate(), ranks[0].wait()
        raise ChildProcessError
    """)
    assert "Rank 1 failed in Python, with KeyError at rank.py:" in run.stderr


def test_mpirun_with_one_crashing_rank(lab):
    if not shutil.which("mpirun"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install Open MPI")
    script = lab.script(f"""
        import glob
        open(f"ready{{os.getpid()}}", "w")
        while len(glob.glob("ready*")) < 4: time.sleep(0.01)
        if os.environ["OMPI_COMM_WORLD_RANK"] == "2": {CRASH}
        time.sleep(60)
    """)
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "plm_rsh_agent", "false", "-n", "4"]
    lab.run(*launcher, *lab.libtrace_command, "run", "-q", "-o", "job/", sys.executable, script)
    report = libtrace.analyze(lab.folder / "job")
    assert [each.ranks for each in report.findings if each.severity != "note"] == [[2]]
    assert (
        report.job.first_failed,
        sorted(report.job.killed + report.job.unseen),
        len(list(lab.folder.glob("job/*-rank2-*"))),
    ) == (
        [2],
        [0, 1, 3],
        1,
    )
    timeline = json.loads(lab.libtrace("export", "job", "-o", "-").stdout)["traceEvents"]
    assert sorted(each["args"]["name"][:6] for each in timeline if each["ph"] == "M") == [f"rank {n}" for n in range(4)]


@pytest.mark.parametrize("variable", [launcher.rank for launcher in LAUNCHERS])
def test_each_launchers_variable_and_a_ranks_children(lab, variable):
    run = lab.python("os.fork() or os._exit(0); os.wait()", env={**os.environ, variable: "12"})
    assert ([each.rank for each in run.report.processes], run.report.job) == ([12, 12], None)


def test_one_fault_on_64_ranks_with_one_pid_is_one_finding(lab):
    model = ranked(lab, 0, CRASH, host="node0").read_text()
    for rank in range(1, 64):
        text = model.replace('"SLURM_PROCID":"0"', f'"SLURM_PROCID":"{rank}"').replace('"node0"', f'"node{rank}"')
        text = text.replace('/libc.so.6"', f'/{rank}/libc.so.6"')
        (lab.folder / f"job/{rank}.jsonl").write_text(text)
    [finding] = libtrace.analyze(lab.folder / "job").findings
    assert (finding.ranks, len(set(finding.processes))) == (list(range(64)), 64)
    assert "ranks 0-63, such as" in lab.libtrace("report", "job").stdout


def test_clock_that_is_behind_does_not_shift_the_blame(lab):
    ranked(lab, 0, CRASH, host="a")
    ranked(lab, 1, "sys.exit(1)", host="b", skew=-3600)
    ranked(lab, 2, "os.kill(os.getpid(), 15)", host="c", skew=-3600)
    job = libtrace.analyze(lab.folder / "job").job
    assert (job.first_failed, job.failed_later, job.killed) == ([0], [1], [2])


@pytest.mark.parametrize(
    ("first", "second"), [("raise ValueError", "os.abort()"), ("os.kill(os.getpid(), 9)", "os.abort()")]
)
def test_on_one_host_the_earlier_failure_is_the_first(lab, first, second):
    ranked(lab, 1, first), ranked(lab, 0, second)
    job = libtrace.analyze(lab.folder / "job").job
    assert (job.first_failed, job.failed_later) == ([1], [0])


def test_shared_finding_describes_the_rank_that_had_it_first_by_the_hosts_clock(lab):
    early = ranked(lab, 0, CRASH, host="a")
    header, *records = map(json.loads, early.read_text().splitlines())
    # Rank 1 starts 100 s later, but rank 0 crashes further into its own trace.
    late = json.dumps({**header, "epoch": header["epoch"] + 100}, separators=",:")
    rest = early.read_text().split("\n", 1)[1]
    early.with_name("1.jsonl").write_text(f"{late}\n{rest}".replace('"SLURM_PROCID":"0"', '"SLURM_PROCID":"1"'))
    slower = [header, *({**each, "t": each.get("t", 0) + 10**10} for each in records)]
    early.write_text("".join(json.dumps(each, separators=",:") + "\n" for each in slower))
    report = libtrace.analyze(lab.folder / "job")
    [finding] = report.findings
    assert (finding.ranks, report.job.first_failed, finding.processes[0]) == ([0, 1], [0], report.job.first_process)


def test_abort_on_another_host_is_not_taken_for_the_cause(lab):
    ranked(lab, 0, "raise ValueError", host="a"), ranked(lab, 1, "os.abort()", host="b")
    assert "Ranks 0-1 each failed first on its host" in lab.libtrace("report", "job").stdout


def test_ranks_that_left_no_end_or_no_trace(lab):
    ranked(lab, 0, "sys.exit(1)", SLURM_STEP_NUM_TASKS="4")
    cut = ranked(lab, 1, "pass", SLURM_STEP_NUM_TASKS="4")
    cut.write_text(cut.read_text().partition('{"type":"phase"')[0])
    (lab.folder / "job/libtrace-rank2.jsonl").touch()
    report = libtrace.analyze(lab.folder / "job")
    assert (report.job.killed, report.job.unseen, report.job.missing) == ([], [1], [2, 3])
    assert [each.cause for each in report.findings] == ["cut", "unreadable"]
    assert "Rank 0 failed first of those that were seen to end" in lab.libtrace("report", "job").stdout


def test_only_the_last_job_in_a_folder_is_judged(lab):
    ranked(lab, 2, CRASH, SLURM_JOB_ID="7")
    ranked(lab, 0, "pass", SLURM_JOB_ID="8"), ranked(lab, 1, "pass", SLURM_JOB_ID="8")
    job = libtrace.analyze(lab.folder / "job").job
    assert (job.ranks, job.first_failed, job.earlier_attempts) == ([0, 1], [], 1)


def test_only_the_last_restart_is_judged(lab):
    job = lab.python("""
        import subprocess
        for restarts, rank, status in ("001", "010", "100", "111"):
            variables = {"RANK": rank, "TORCHELASTIC_RESTART_COUNT": restarts}
            subprocess.run([sys.executable, "-c", f"exit({status})"], env=os.environ | variables)
    """).report.job
    assert (job.first_failed, job.failed_later, job.earlier_attempts) == ([1], [], 1)


def test_traces_of_one_host_share_a_clock_in_the_timeline(lab):
    (
        ranked(lab, 0, "pass", host="a"),
        ranked(lab, 1, "pass", host="a", skew=100),
        ranked(lab, 2, "pass", host="b", skew=900),
    )
    marks = json.loads(lab.libtrace("export", "job", "-o", "-").stdout)["traceEvents"]
    assert [each["ts"] // 10**8 for each in marks if each["name"] == "exit-handlers"] == [0, 1, 0]


def test_rank_with_another_build_is_pointed_out_and_one_with_an_extra_library_is_not(lab):
    for rank, source in enumerate([KERNEL, KERNEL, KERNEL + "int x;"]):
        library = lab.library("kernel", source).rename(lab.folder / f"libkernel.so.{1 + rank // 2}")
        ranked(lab, rank, f'load("{library}")' + "; import ssl" * (rank == 0))
    [finding] = libtrace.analyze(lab.folder / "job").findings
    assert (finding.rule, finding.ranks, finding.library) == ("rank-mismatch", [2], "libkernel.so.2")


def test_progress_bar_comes_only_on_a_terminal_and_after_a_second(lab):
    source = """
        from libtrace.cli.progress_bar import progress_bar
        with progress_bar("Quick"): pass
        with progress_bar("Slow") as advance: advance(0.5), time.sleep(2)
    """
    terminal, other_side = os.openpty()
    lab.run(sys.executable, lab.script(source), capture_output=False, stderr=other_side)
    shown = os.read(terminal, 10_000).decode()
    os.close(terminal), os.close(other_side)
    assert ("Quick" in shown, f"Slow [{'#' * 15:<30}]  50%" in shown, shown.endswith(" \r")) == (False, True, True)
    assert lab.run(sys.executable, "main.py").stderr == ""
