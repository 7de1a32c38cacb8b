"""How the HTML report draws memory before a kill, and libraries that stayed."""

import os

import pytest
from support.pages import NARROW, WIDE, box, column, details, is_in_sight

import libtrace
from libtrace.wording.describe import size

KILL_BY_A_STRANGER = 'os.system(f"kill -9 {os.getpid()}")'


def test_memory_before_a_kill(show, lab):
    run = lab.python(f"""
        held = []
        for peaks, megabytes in enumerate((520, 180), 1):
            held.append(b"x" * (megabytes << 20))
            while open("trace.jsonl").read().count('"type":"memory"') < peaks: time.sleep(0.02)
        {KILL_BY_A_STRANGER}
    """)
    first, *_, last = run.root.memory
    assert 512 * 2**20 <= first.resident < last.resident == run.records("memory")[-1]["resident"]
    page = show(run.trace)
    assert box(page, ".memory .bar")["height"] < box(page, ".memory .bar:last-child")["height"]
    page.locator(".row.memory", has_text=size(last.resident)).click()
    assert list(details(page).values())[-2:] == [size(last.resident), size(last.limit)]


@pytest.mark.parametrize("viewport", [WIDE, NARROW], ids=["wide", "narrow"])
def test_chosen_kill_of_one_of_many_workers_shows_its_memory(show, lab, viewport):
    run = lab.python(f"""
        for worker in range(5):
            if os.fork() == 0:
                if worker == 3:
                    held = b"x" * (520 << 20)
                    while '"type":"memory"' not in open("trace.jsonl").read(): time.sleep(0.02)
                    {KILL_BY_A_STRANGER}
                os._exit(0)
            os.wait()
        sys.exit(1)
    """)
    page = show(run.trace, viewport)
    assert page.locator(".row.memory").count() == 0
    page.keyboard.press("n")
    assert (is_in_sight(page, ".mark.error"), is_in_sight(page, ".row.memory .name")) == (True, True)


def test_last_size_of_a_rank_that_started_late_is_on_the_shared_clock(show, lab):
    script = lab.script(f"""
        if os.environ["RANK"] == "1":
            held = b"x" * (520 << 20)
            while '"type":"memory"' not in open("job/1.jsonl").read(): time.sleep(0.02)
            {KILL_BY_A_STRANGER}
    """)
    (lab.folder / "job").mkdir()
    for rank in "01":
        lab.libtrace("run", "-o", f"job/{rank}.jsonl", lab.interpreter, script, env={**os.environ, "RANK": rank})
    report = libtrace.analyze(lab.folder / "job")
    offset, last = report.runs[1].offset, next(each.memory[-1] for each in report.processes if each.memory)
    page = show(lab.folder / "job")
    time = page.locator(".finding.error dt:has(+ dd .step b:text-is('measured'))").inner_text()
    assert (offset > 0.01, time) == (True, f"{last.time + offset:.3f} s")
    page.locator(".row.memory").click()
    assert details(page)[time] == size(last.resident)


def test_library_that_stayed(show, eventful):
    [stayed] = eventful.root.stayed
    page = show(eventful.trace)
    page.fill("#search", "libsticky")
    assert column(page, "Unloaded")[0] == f"closed at {stayed.close_time:.3f} s, but stayed"
    assert box(page, ".library .bar")["left"] < box(page, ".bar.stayed")["left"]
    page.locator(".bar.stayed").click()
    assert details(page)["closed"].endswith(eventful.line("close"))
    assert "-z nodelete" in details(page)["stayed"]
