"""The HTML report's keys, gestures and buttons, in headless Chromium."""

import html
import itertools
import os

import pytest
from support.lab import KERNEL, wait_until
from support.pages import NARROW, box, column, is_in_sight, page_of, ticks

from libtrace.api.notebook import FRAME

FIRST_TIME = "axis.timeAt(axis.left)"  # a tick has too few digits to show every move


def test_keyboard_table_and_theme(show, crashed):
    page = show(crashed.trace)
    whole = ticks(page)
    page.keyboard.press("n"), page.keyboard.press("ArrowUp")
    assert page.locator("#details h3").inner_text() == "libregistry.so"
    page.keyboard.press("0")
    assert ticks(page) == whole
    page.keyboard.press("+")
    assert ticks(page)[0] > whole[0]
    page.keyboard.type("/nothing")
    assert page.locator("#rows").inner_text() == "No library matches."
    page.fill("#search", "")
    page.get_by_role("button", name="Unloaded", exact=True).click()
    assert page.locator("tbody button").first.inner_text() == "libkernel.so"
    for _ in range(2):
        page.get_by_role("button", name="Loaded", exact=True).click()
    assert page.locator("tbody button").all_inner_texts() == [each.name for each in reversed(crashed.root.libraries)]
    light = page.screenshot()
    page.click("#theme")
    assert (page.screenshot() != light, page.evaluate("document.documentElement.style.colorScheme")) == (True, "dark")


def drag(page, x, y):
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - 100, y, steps=4)
    page.mouse.up()


def swipe(page, x, y):
    session = page.context.new_cdp_session(page)
    for step in range(6):
        touch = {"type": "touchMove" if step else "touchStart", "touchPoints": [{"x": x - 20 * step, "y": y}]}
        session.send("Input.dispatchTouchEvent", touch)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def turn_wheel_with_shift(page, x, y):
    page.mouse.move(x, y)
    page.keyboard.down("Shift")
    page.mouse.wheel(0, 100)


def swipe_touchpad(page, x, y):
    page.mouse.move(x, y)
    page.mouse.wheel(100, 0)


@pytest.mark.parametrize("gesture", [drag, swipe, turn_wheel_with_shift, swipe_touchpad])
def test_gesture_pans(show, crashed, gesture):
    page = show(crashed.trace, NARROW, has_touch=True)
    page.locator("#chart").scroll_into_view_if_needed()
    page.click("#zoom-in"), page.click("#zoom-in")
    track, before = box(page, ".row.process .track"), page.evaluate(FIRST_TIME)
    gesture(page, track["right"] - 20, track["bottom"] + 12)
    wait_until(lambda: page.evaluate(FIRST_TIME) > before, 20)
    assert page.locator('.row[aria-selected="true"]').count() == 0


def test_keys_work_after_a_click_on_a_button(show, crashed):
    page = show(crashed.trace)
    page.click("#zoom-in")
    for key in ("ArrowRight", "Enter"):  # Enter is still the button's, and zooms in
        before = page.evaluate(FIRST_TIME)
        page.keyboard.press(key)
        assert page.evaluate(FIRST_TIME) > before
    page.keyboard.press("ArrowDown")
    assert page.locator('.row.process[aria-selected="true"]').count() == 1
    page.keyboard.press("Enter")
    assert page.locator(".row").count() == 1


def pasted(page, frame):
    frame.locator("#search").focus()
    page.keyboard.press("Control+v")
    return frame.locator("#search").input_value()


@pytest.mark.parametrize("is_in_notebook", [False, True], ids=["alone", "in-a-notebook"])
def test_button_copies_the_command(show, crashed, is_in_notebook):
    page = frame = show(crashed.trace)
    page.fill("#search", "stale"), page.keyboard.press("Control+a"), page.keyboard.press("Control+x")
    if is_in_notebook:
        page.goto("about:blank")
        page.set_content(FRAME.format(html.escape(page_of(crashed.trace).read_text())))
        frame = page.frame_locator("iframe")
    frame.get_by_role("button", name="Copy").click()
    frame.get_by_role("button", name="Copied").wait_for()
    assert pasted(page, frame) == crashed.finding.experiment.command


def test_click_on_a_mark_opens_its_finding(show, eventful):
    page = show(eventful.trace)
    page.locator(".mark.error").click()
    assert page.locator("#details h3").first.inner_text() == f"error[crash] {eventful.report.findings[0].message}"
    assert (is_in_sight(page, "#details h3"), page.locator(".finding.error.chosen").count()) == (True, 1)


def test_n_unfolds_the_note_that_it_goes_to(show, eventful):
    page = show(eventful.trace)
    note = page.locator(".finding", has_text="still-loaded")
    page.keyboard.press("n")
    assert not note.is_visible()
    for _ in range([each.rule for each in eventful.report.findings].index("still-loaded")):
        page.keyboard.press("N")
    assert (note.is_visible(), "still-loaded" in page.locator("#details h3").first.inner_text()) == (True, True)


@pytest.mark.parametrize("is_own_line", [False, True], ids=["in-a-package", "own-line"])
def test_search_covers_where_a_library_was_loaded(show, eventful, is_own_line):
    page = show(eventful.trace)
    page.fill("#search", eventful.line("import") if is_own_line else "vendor.py:2")
    assert set(column(page, "Library")) == set(page.locator(".row.library").all_inner_texts()) == {"libslow.so"}
    page.keyboard.press("Escape")
    assert "libkernel.so" in column(page, "Library")


def test_search_for_a_line_finds_no_line_with_a_longer_number(show, lab, kernel):
    lab.library("later", KERNEL)
    (lab.folder / "lines.py").write_text(
        "import ctypes\nctypes.CDLL('./libkernel.so')" + "\n" * 18 + "ctypes.CDLL('./liblater.so')"
    )
    page = show(lab.traced(lab.interpreter, "lines.py").trace)
    for text, library in (("lines.py:2", "libkernel.so"), ("lines.py:20", "liblater.so")):
        page.fill("#search", text)
        assert column(page, "Library") == [library]


def test_search_covers_where_a_library_that_stayed_was_closed(show, lab):
    lab.library("sticky", KERNEL, "-Wl,-z,nodelete")
    run = lab.python("sticky = load('./libsticky.so')\nclose(sticky._handle)  # close")
    page = show(run.trace)
    page.fill("#search", os.path.basename(lab.site("close")))
    assert column(page, "Library") == ["libsticky.so"]


def test_slowest_load_sorts_first(show, eventful):
    page = show(eventful.trace)
    timed = sorted(
        (each for each in eventful.root.libraries if each.load_duration), key=lambda each: each.load_duration
    )
    for library in (timed[-1], timed[0]):
        page.get_by_role("button", name="Load took").click()
        assert column(page, "Library")[0] in {
            each.name for each in timed if each.load_duration == library.load_duration
        }


def test_even_time_keeps_the_zoom(show, eventful):
    page = show(eventful.trace)
    page.keyboard.press("+"), page.keyboard.press("+")
    zoomed, start = ticks(page), page.evaluate(FIRST_TIME)
    page.check("#linear")
    even = ticks(page)
    assert (page.evaluate(FIRST_TIME), start > 0) == (pytest.approx(start), True)
    steps = [later - earlier for earlier, later in itertools.pairwise(even)]
    assert steps == pytest.approx([steps[0]] * len(steps), rel=0.25)
    page.uncheck("#linear")
    assert ticks(page) == zoomed
