"""What the HTML report shows, in headless Chromium."""

import json
import os
import re

import pytest
from support.lab import KERNEL
from support.pages import FILLERS, NARROW, WIDE, box, boxes, column, details, is_in_sight, ticks

import libtrace

MARKUP = "</script><img src=x onerror=document.title=1>"
CUT_LABELS = """() => [...document.querySelectorAll("#axis span, #link span, .bar span, .name .text, td, td button")]
    .filter((label) => {
        const own = label.getBoundingClientRect();
        const frame = label.closest("#axis, .track, .name, #scroller, table").getBoundingClientRect();
        const isExplained = getComputedStyle(label).textOverflow === "ellipsis" && own.width > 20
            && label.closest("[title]")?.title.includes(label.textContent);
        return own.left < frame.left - 1 || own.right > frame.right + 1
            || (label.scrollWidth > label.clientWidth && !isExplained);
    }).map((label) => label.textContent)"""


def test_finding_leads_to_the_unload_and_the_fault(show, crashed):
    page = show(crashed.trace)
    assert page.locator(".finding").bounding_box()["y"] < page.locator("#chart").bounding_box()["y"]
    whole = ticks(page)
    page.get_by_role("button", name="use-after-unload").click()
    assert (ticks(page)[0] > whole[0], "after the unload" in page.locator("#link").text_content()) == (True, True)
    line, bar, fault = (box(page, each) for each in ("#link path", ".bar.unloaded", ".mark.error"))
    assert line["x"] == pytest.approx(bar["x"] + bar["width"], abs=5)
    assert line["x"] + line["width"] == pytest.approx(fault["x"] + fault["width"] / 2, abs=5)
    assert "libkernel.so" in page.locator('.row[aria-selected="true"]').inner_text()


def test_marks_have_a_row(show, lab):
    run = lab.python(
        f"import libtrace; libtrace.mark('first'); time.sleep(0.1); libtrace.mark({MARKUP!r}); time.sleep(0.1)"
    )
    page = show(run.trace)
    page.check("#linear")
    assert page.locator(".row.marks .bar").all_inner_texts() == ["first", MARKUP]
    page.locator(".row.marks .name").click()
    assert MARKUP in page.locator("#details").inner_text()


def test_bar_shows_its_path_package_and_stacks(show, crashed):
    page = show(crashed.trace)
    page.locator(".bar.unloaded").click()
    for fold in page.locator("#details summary").all():
        fold.click()
    text = page.locator("#details").inner_text()
    assert (
        crashed.finding.path in text,
        f"{crashed.finding.unload_site} in <module>" in text,
        "libc.so.6+" in text,
    ) == (True,) * 3
    page.fill("#search", "LIBC.so")
    page.locator(".library .bar").click()
    [libc] = crashed.libraries("libc.so.6")
    assert (libc.package or libc.path) in page.locator("#details").inner_text()
    assert page.locator("tbody tr").count() == 1


def test_markup_stays_text(lab, show):
    folder, name = MARKUP.split("/")
    (lab.folder / folder).mkdir()
    lab.library("kernel", KERNEL).rename(lab.folder / folder / name)
    script = lab.script("kernel = load('./' + sys.argv[1]); scale = kernel.scale; close(kernel._handle); scale(1)")
    page = show(lab.traced(lab.interpreter, script, MARKUP, "<!--").trace)
    page.get_by_role("button", name="use-after-unload").click()
    assert (page.locator("img").count(), page.title()) == (0, "libtrace report")
    assert (MARKUP in page.locator("#summary").inner_text(), MARKUP in page.locator("#details").inner_text()) == (
        True,
        True,
    )


def test_shutdown_of_a_run_of_hours_is_readable(lab, show):
    source = "import atexit; atexit.register(time.sleep, 0.001); os.fork() or os._exit(0); os.wait()"
    records = list(map(json.loads, lab.python(source).trace.read_text().splitlines()))
    shutdown = next(record["t"] for record in records if record["type"] == "phase")
    for record in records:
        record["t"] = record.get("t", 0) + 3 * 3600 * 10**9 * (record.get("t", 0) >= shutdown)
    lab.trace.write_text("\n".join(json.dumps(record, separators=",:") for record in records) + "\n")
    page = show(lab.trace)
    widths = [each["width"] for each in boxes(page, ".phase")]
    quarter = box(page, ".track")["width"] / 4
    assert (sum(widths) > quarter, min(widths) > 5, page.locator(".mark.fork").count()) == (True, True, 1)
    page.click("#shutdown")
    assert ticks(page)[-1] - ticks(page)[1] < 1 < 10_000 < ticks(page)[1]


def test_every_rank_is_marked_in_order_and_can_be_searched_for(lab, show):
    for rank in ("10", "2", "1"):
        lab.libtrace(
            "run", "-o", "job/", lab.interpreter, lab.script("ctypes.string_at(8)"), env={**os.environ, "RANK": rank}
        )
    page = show(lab.folder / "job")
    page.locator(".row.process .name").first.click()
    while page.locator(".row.package").count():
        page.locator('.row.process[aria-expanded="true"] .name').first.click()
    assert [each.split()[1] for each in page.locator(".row.process .name").all_inner_texts()] == ["1:", "2:", "10:"]
    marks = [each["x"] for each in boxes(page, ".mark.error")]
    assert marks[0] > marks[1] > marks[2]
    [process] = (each for each in libtrace.analyze(lab.folder / "job").processes if each.rank == 1)
    for text in ("rank 1", "Rank 1 ", str(process.pid)):
        page.fill("#search", text)
        assert set(column(page, "Process")) == {f"rank 1 on {process.host}, pid {process.pid}"}, text


def test_forks_show_what_they_inherited(show, eventful):
    page = show(eventful.trace)
    assert "inherited" not in column(page, "Loaded")
    page.fill("#search", "libkernel")
    assert column(page, "Process") == [str(each.pid) for each in eventful.report.processes]
    assert column(page, "Loaded")[1:] == ["inherited"] * 2
    assert page.locator(".row.library .bar.inherited").count() == 2
    page.locator(".row.library").last.click()
    assert details(page)["your line"].startswith(eventful.line("kernel"))
    assert "inherited at the fork" in details(page)["loaded"]


def test_fork_that_runs_another_program_is_named_for_it(show, lab):
    run = lab.python("""
        os.fork() or os._exit(0); os.wait()
        os.fork() or os.execv(sys.executable, ["python", "-c", "pass"]); os.wait()
    """)
    page = show(run.trace)
    page.fill("#search", "libc.so.6")
    names = page.locator(".row.process .name").all_inner_texts()
    assert names[1:] == [f"fork {run.report.processes[1].pid}", "python -c pass"]


def test_crash_of_a_fork_leads_to_the_library_that_it_inherited(show, lab):
    lab.library("faulty", "int read_from(int *place) { return *place; }")
    page = show(lab.python("faulty = load('./libfaulty.so'); os.fork() or faulty.read_from(8); os.wait()").trace)
    page.keyboard.press("n")
    assert page.locator('.row[aria-selected="true"]:has(.bar.inherited)').inner_text() == "libfaulty.so"


@pytest.mark.parametrize("width", [400, 320])
def test_no_label_is_cut_in_a_narrow_window(show, crashed, width):
    page = show(crashed.trace, {**NARROW, "width": width})
    page.keyboard.press("n")
    assert re.fullmatch(r"[\d.]+ .?s after the unload", page.locator("#link").inner_text())
    for key in ("Shift", "+", "ArrowRight", "ArrowRight", "0"):
        page.keyboard.press(key)
        assert (page.evaluate(CUT_LABELS), len(ticks(page)) > 0) == ([], True), key
    assert page.evaluate("[...document.querySelectorAll('.text')].some((each) => each.scrollWidth > each.clientWidth)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_narrow_window_has_room_for_the_summary_and_the_last_mark(show, crashed):
    page = show(crashed.trace, NARROW)
    assert box(page, "#summary")["width"] == box(page, "header")["width"]
    for key in "n0":
        page.keyboard.press(key)
        ring = 2  # pixels, around a chosen mark
        assert box(page, ".mark.error")["right"] + ring <= box(page, ".row.process .track")["right"], key


def test_ranks_that_started_apart_have_one_clock(show, lab, kernel):
    script = lab.script("""
        kernel = load("./libkernel.so"); scale = kernel.scale
        if os.environ["RANK"] == "1": close(kernel._handle); scale(1)
    """)
    for rank in "01":
        lab.libtrace("run", "-o", "job/", lab.interpreter, script, env={**os.environ, "RANK": rank})
    report = json.loads(lab.libtrace("report", "--format", "json", "job").stdout)
    offset, finding = max(run["offset"] for run in report["runs"]), report["findings"][0]
    page = show(lab.folder / "job")
    page.keyboard.press("n")
    steps = page.locator(".finding.error").locator("dt:has(+ dd .step)")
    loaded, unloaded, crashed = (float(text.split()[0]) for text in steps.all_inner_texts())
    assert (offset > 0.01, crashed) == (True, pytest.approx(finding["time"] + offset, abs=0.001))
    of_library = [float(details(page)[label].split()[0]) for label in ("loaded", "unloaded")]
    assert of_library == pytest.approx([loaded, unloaded], abs=0.001)
    assert offset <= ticks(page)[0] <= unloaded + 0.001


def test_library_ends_at_an_exec(show, eventful):
    page = show(eventful.trace)
    page.fill("#search", "libc.so.6")
    before, _ = eventful.libraries("libc.so.6")
    assert column(page, "Unloaded")[:2] == [f"ended at the exec, {before.exec_time:.3f} s", ""]
    bar, mark = box(page, ".bar.replaced"), box(page, ".mark.exec")
    assert mark["left"] < bar["right"] < mark["right"]
    page.locator(".row.library", has_text="until exec").click()
    assert (details(page)["ended"].startswith("at the exec"), "unloaded" in details(page)) == (True, False)


@pytest.mark.parametrize("viewport", [WIDE, NARROW], ids=["wide", "narrow"])
def test_chosen_crash_has_its_mark_library_and_line_in_view(show, eventful, viewport):
    page = show(eventful.trace, viewport)
    page.get_by_role("button", name="error[crash]").click()
    assert page.evaluate("document.getElementById('scroller').scrollTop") > 0
    assert page.locator('.row[aria-selected="true"]').inner_text() == "libfaulty.so"
    wanted = (".mark.error", '.row[aria-selected="true"] .name', "#details h3", "#details dd")
    assert [each for each in wanted if not is_in_sight(page, each)] == []
    label, text = next(iter(details(page).items()))
    assert (label, text.split()[0], "read_from(8)" in text) == ("your line", eventful.line("crash"), True)
    assert page.locator("#details summary").all_inner_texts()[:2] == ["Python stack", "Native stack"]


def test_time_stands_beside_the_first_line_of_a_link_that_wraps(show, crashed):
    page = show(crashed.trace, NARROW)
    page.locator(".row.process .name").click()
    link, time = box(page, "#details dd:has(button)"), box(page, "#details dt:has(+ dd button)")
    assert (link["height"] > 1.5 * time["height"], time["top"]) == (True, pytest.approx(link["top"], abs=3))


def test_package_lists_its_libraries(show, eventful):
    page = show(eventful.trace)
    page.locator(".row.package", has_text="no package").click()
    names = [each.name for each in eventful.root.libraries if not each.package]
    assert (page.locator("#details button").all_inner_texts(), len(names) > FILLERS) == (names, True)
    page.locator("#details").get_by_role("button", name="libslow.so").click()
    assert page.locator('.row[aria-selected="true"]').inner_text() == "libslow.so"


def test_each_test_has_a_bar_with_what_it_loaded(show, lab, kernel):
    lab.script("def test_idle(): pass\ndef test_loads(): load('./libkernel.so')", "test_suite.py")
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    page = show(lab.traced(lab.interpreter, "-m", "pytest", "test_suite.py", env=environment).trace)
    page.locator(".row.marks", has_text="tests (2)").locator(".name").click()
    page.locator("#details").get_by_role("button", name="test_suite.py::test_loads").click()
    assert page.locator('.bar[title$="test_loads"]').inner_text() == "test_loads"
    assert "libkernel.so" in page.locator("#details button").all_inner_texts()
    page.locator(".row.marks .name").click()
    page.locator("#details").get_by_role("button", name="test_suite.py::test_idle").click()  # brings its bar into view
    page.locator(".row.marks .name").click()
    page.locator('.bar[title$="test_idle"]').click()
    assert page.locator("#details h3").inner_text() == "test_suite.py::test_idle"
    assert "libkernel.so" not in page.locator("#details").inner_text()
