import json
import shutil

import pytest

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails on any console message, error, dialog or other request."""
    context, faults = browser.new_context(offline=True), []

    def opened(path, today=None):
        page = context.new_page()
        if today:
            page.clock.set_fixed_time(today)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        own = (path.as_uri(), "data:")
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert not faults


@pytest.fixture
def demo_copy(demo_results, tmp_path):
    ignored = shutil.ignore_patterns(
        "maps", "synthetic-inputs", "index.nc", "hindcast.nc", "model.nc"
    )
    return shutil.copytree(demo_results, tmp_path / "demo", ignore=ignored)


@pytest.fixture(scope="session")
def demo_run(demo_results):
    return json.loads((demo_results / "run.json").read_bytes())
