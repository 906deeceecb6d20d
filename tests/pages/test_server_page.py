import os

import requests
from playwright.sync_api import expect

from tests.pages import HOSTILE, cut_off, is_dark
from tests.runner import serving


def test_a_text_can_be_tried_and_the_docs_need_no_other_host(finished, visit):
    run, text = finished["rst"], "the soup of cheese and bread"
    [label], [words] = run.predict([text]), run.explain([text])
    flags = "--port=0", f"--rename={label}={HOSTILE}"
    with serving(run.path, *flags, env=os.environ | {"RAYSST_TOKEN": "s3cret"}) as server:
        assert requests.get(f"{server.url}/model").status_code == 401
        page = visit(server.url, 390, color_scheme="dark")
        page.locator("#token").fill("s3cret")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Classify").click()
        expect(page.locator("#error")).to_contain_text("empty text")
        page.locator("textarea").fill(text)
        page.keyboard.press("Control+Enter")
        expect(page.locator("#answer b").first).to_have_text(HOSTILE)
        expect(page.locator("#answer b").last).to_have_text(words)
        expect(page.locator("meter")).to_have_count(3)
        assert is_dark(page) and not cut_off(page)

        docs = visit(f"{server.url}/docs")
        expect(docs.get_by_role("button", name="Authorize", exact=True)).to_be_visible()
        expect(docs.locator(".opblock-post")).to_contain_text("Classify")
