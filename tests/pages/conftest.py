import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens an address. No page may fail, open a dialog, or ask another host for anything."""
    faults, contexts = [], []

    def opened(url, width=1280, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, **options))
        page, own = contexts[-1].new_page(), ("data:", "blob:", "/".join(url.split("/")[:3]) + "/")

        def routed(route):
            if route.request.url.startswith(own):
                return route.continue_()
            faults.append(route.request.url)
            return route.abort()

        page.route("**/*", routed)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not faults
