"""How the HTML report draws memory before a kill, and libraries that stayed."""

from support.pages import box, column, details

from libtrace.wording.describe import size


def test_memory_before_a_kill(show, lab):
    run = lab.python("""
        held = []
        for peaks, megabytes in enumerate((520, 180), 1):
            held.append(b"x" * (megabytes << 20))
            while open("trace.jsonl").read().count('"type":"memory"') < peaks: time.sleep(0.02)
        os.system(f"kill -9 {os.getpid()}")
    """)
    first, *_, last = run.root.memory
    assert 512 * 2**20 <= first.resident < last.resident == run.records("memory")[-1]["resident"]
    page = show(run.trace)
    assert box(page, ".memory .bar")["height"] < box(page, ".memory .bar:last-child")["height"]
    page.locator(".row.memory", has_text=size(last.resident)).click()
    assert list(details(page).values())[-2:] == [size(last.resident), size(last.limit)]


def test_library_that_stayed(show, eventful):
    [stayed] = eventful.root.stayed
    page = show(eventful.trace)
    page.fill("#search", "libsticky")
    assert column(page, "Unloaded")[0] == f"closed at {stayed.close_time:.3f} s, but stayed"
    assert box(page, ".library .bar")["left"] < box(page, ".bar.stayed")["left"]
    page.locator(".bar.stayed").click()
    assert details(page)["closed"].endswith(eventful.line("close"))
    assert "-z nodelete" in details(page)["stayed"]
