"""Opens the HTML report in headless Chromium."""

import functools
import os
import shutil

import pytest

from support.lab import KERNEL, Lab

WIDE, NARROW = {"width": 1280, "height": 720}, {"width": 400, "height": 720}
FILLERS = 40  # more rows than the timeline has room for


@pytest.fixture(scope="module")
def browser():
    """For no longer than a module: while Playwright is open, no other test could run an event loop."""
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@functools.cache
def page_of(trace):
    path = trace.with_suffix(".html")
    assert Lab(trace.parent).libtrace("report", "--format", "html", "-o", path, trace).returncode == 0
    return path


@pytest.fixture
def show(browser):
    """Opens a trace's page. The test fails on any message in the console, and on any request."""
    pages, noise = [], []

    def opened(trace, viewport=WIDE, **options):
        page, address = browser.new_page(viewport=viewport, **options), page_of(trace).as_uri()
        pages.append(page)
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(str(error)))
        page.on("request", lambda request: request.url == address or noise.append(request.url))
        page.goto(address)
        return page

    yield opened
    for page in pages:
        page.close()
    assert noise == []


@pytest.fixture(scope="session")
def eventful(tmp_path_factory):
    """One run with an exec, many loads, a slow one, a library that stays, two forks, and a crash in the last row."""
    lab = Lab(tmp_path_factory.mktemp("eventful").resolve())
    for number in range(FILLERS):
        shutil.copy(
            lab.folder / "libkernel.so" if number else lab.library("kernel", KERNEL), lab.path(f"lib{number}.so")
        )
    lab.library("slow", "#include <unistd.h>\n__attribute__((constructor)) static void wait() { usleep(300000); }")
    lab.library("sticky", KERNEL, "-Wl,-z,nodelete")
    lab.library("faulty", "int read_from(int *place) { return *place; }")
    (lab.folder / "site-packages").mkdir()
    (lab.folder / "site-packages/vendor.py").write_text("import ctypes\nslow = ctypes.CDLL('./libslow.so')\n")
    run = lab.python(f"""
        if len(sys.argv) == 1: os.execv(sys.executable, [sys.executable, __file__, "again"])
        fillers = [load(f"./lib{{number}}.so") for number in range({FILLERS})]
        sys.path.append("site-packages"); import vendor  # import
        close(load("./libsticky.so")._handle)  # close
        load("./libkernel.so")  # kernel
        for _ in range(2): os.fork() or os._exit(0); os.wait()
        load("./libfaulty.so").read_from(8)  # crash
    """)
    run.line = lambda mark: os.path.basename(lab.site(mark))
    return run


def ticks(page):
    return [float(text.split()[0]) for text in page.locator("#axis span").all_inner_texts()]


def details(page):
    """The labelled lines, in order; of two with one label, the first."""
    labels, texts = (page.locator(f"#details {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return {label: texts[labels.index(label)] for label in labels}


def column(page, heading):
    number = page.locator("th").all_inner_texts().index(heading) + 1
    return page.locator(f"tbody td:nth-child({number})").all_inner_texts()


def boxes(page, selector):
    """In one step, since the timeline replaces its elements whenever it draws."""
    script = "selector => [...document.querySelectorAll(selector)].map((each) => each.getBoundingClientRect().toJSON())"
    return page.evaluate(script, selector)


def box(page, selector):
    return boxes(page, selector)[0]


def is_in_sight(page, selector):
    """Its middle is in the window, and nothing covers or clips it there."""
    script = """selector => {
        const shown = document.querySelector(selector), { x, y, width, height } = shown.getBoundingClientRect();
        return shown.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    return page.evaluate(script, selector)
