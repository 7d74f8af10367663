import os
import re

import pytest
lazy from playwright.sync_api import sync_playwright

from tests.monitor.web.support import start_server
from tests.support import find_program

EXPECTED_ERRORS = r"net::|status of 4.*/accept$"
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-software-rasterizer", "--in-process-gpu", "--disable-quic"]


@pytest.fixture
def server():
    live_server = start_server()
    yield live_server
    live_server.close()


@pytest.fixture(scope="module")
def browser_context():
    """One for all tests of a module, since a window costs more than a tab."""
    path = find_program("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=path, chromium_sandbox=not is_root, args=CHROMIUM_FLAGS
        )
        context = chromium.new_context(has_touch=True)
        context.new_page()  # keeps the window open
        yield context
        chromium.close()


@pytest.fixture
def page(browser_context):
    """A browser tab. A script error, a policy violation or a request to another site fails the test."""
    new_page = browser_context.new_page()
    errors, requests = [], []
    new_page.on("pageerror", errors.append)
    new_page.on(
        "console",
        lambda line: (
            line.type == "error"
            and not re.search(EXPECTED_ERRORS, line.text + line.location["url"])
            and errors.append(line)
        ),
    )
    new_page.on("request", lambda request: requests.append(request.url))
    yield new_page
    new_page.evaluate("try { localStorage.clear() } catch {}")
    new_page.close()
    assert errors == []
    site = "".join(requests[:1]).rpartition("/")[0]
    assert [url for url in requests if not url.startswith((site, "blob:"))] == []
