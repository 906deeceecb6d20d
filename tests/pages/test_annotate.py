import os
import re

import pandas as pd
import pytest
import requests
from playwright.sync_api import expect

import raysst
from tests import topics
from tests.pages import HOSTILE, cut_off, is_dark
from tests.runner import serving

POOL = topics.table(200, 1)
TRUE = POOL.set_index("id")["label"]


@pytest.fixture
def annotating(tiny, tmp_path):
    POOL.drop(columns="label").assign(note=HOSTILE).to_csv(tmp_path / "pool.csv", index=False)

    def start(*flags, **options):
        flags = f"--out={tmp_path}/project", f"--model={tiny}", "--port=0", *flags
        return serving(tmp_path / "pool.csv", *flags, command="annotate", **options)

    return start


def shown(page):
    expect(page.locator("#cells")).to_have_attribute("data-id", re.compile("r"))
    return page.locator("#cells").get_attribute("data-id")


def press(page, *keys):
    """Returns the row that was on show, once the next is."""
    before = shown(page)
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#cells")).not_to_have_attribute("data-id", before)
    return before


def test_a_person_labels_by_keyboard_and_a_killed_server_has_lost_nothing(
    annotating, visit, tmp_path
):
    with annotating("--classes=food,sport,travel") as server:
        page, other = visit(server.url, 390, color_scheme="dark"), visit(server.url)
        assert shown(page) != (held := shown(other))
        expect(page.locator("#cells")).to_contain_text(HOSTILE)
        wrong = press(page, "1")
        press(page, "ArrowLeft")
        assert shown(page) == wrong
        labeled = [press(page, *TRUE[wrong][:2], "Enter")]
        skipped = press(page, "ArrowRight")
        for _ in range(29):
            labeled.append(press(page, str(list(topics.TOPICS).index(TRUE[shown(page)]) + 1)))
        expect(page.locator("#sentence")).to_contain_text("95% interval", timeout=60_000)
        assert is_dark(page) and not is_dark(other)
        for view, selector in {
            "Groups": "#clusters .card",
            "Answers": "#past button",
            "Classes": "#class-list form",
            "Progress": "#plot polyline",
            "Label": "#choices button",
        }.items():
            page.get_by_role("button", name=view, exact=True).press("Enter")
            expect(page.locator(selector).first).to_be_attached()
            assert not cut_off(page), view

        other.get_by_role("button", name="Search").first.click()
        other.locator("#query").fill("harbour")
        other.keyboard.press("Enter")
        other.locator("#found button").first.click()
        expect(other.locator("#cells")).to_contain_text("harbour")
        other.get_by_role("button", name="Progress").click()
        expect(other.locator("#command")).to_contain_text("raysst rst --labeled=")
        with other.expect_download() as download:
            other.locator("#download").click()
        assert set(pd.read_csv(download.value.path())["id"]) == set(labeled)

        for headers in ({"Host": "evil.example"}, {"Origin": "http://evil.example"}):
            assert requests.get(f"{server.url}/labels.csv", headers=headers).status_code == 403
        labeled.append(press(page, "0"))
        server.kill()
    with raysst.annotate(tmp_path / "pool.csv", tmp_path / "project") as project:
        stored = project.labels().set_index("id")["label"]
    assert stored[labeled].tolist() == [*TRUE[labeled[:-1]], "other"]
    assert {held, skipped}.isdisjoint(stored.index)


def test_with_a_token_and_no_class_list_a_row_takes_several_new_labels(annotating, visit):
    with annotating("--multi-label", env=os.environ | {"RAYSST_TOKEN": "s3cret"}) as server:
        assert requests.get(f"{server.url}/status").status_code == 401
        page = visit(server.url)
        page.locator("#token").fill("s3cret")
        page.keyboard.press("Enter")
        first = shown(page)
        for count, name in enumerate(("<b>bold</b>", "plain"), 1):
            page.locator("#filter").fill(name)
            page.locator("#filter").press("Enter")
            expect(page.locator("#choices [aria-pressed=true]")).to_have_count(count)
        press(page, "Enter")
        page.get_by_role("button", name="Answers").click()
        expect(page.locator("#past")).to_contain_text("<b>bold</b>, plain")
        page.locator("#past button").click()
        expect(page.locator("#cells")).to_have_attribute("data-id", first)
        page.keyboard.press("1")
        page.keyboard.press("Enter")
        expect(page.locator("#past .note")).to_have_text("plain: ")
