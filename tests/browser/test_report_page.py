"""The report in headless Chromium. Run with: python bootstrap.py browser"""

import os
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import playout

ATTACK = "<script>document.title='struck'</script><img src=x>"


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "Install Chromium, or name its program in the variable CHROMIUM."
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    home = tmp_path_factory.mktemp("reports")
    rng = np.random.default_rng(0)
    many = pl.DataFrame(
        {"state": np.arange(100_000), "action": 0, "reward": rng.normal(size=100_000)}
    )
    words = pl.DataFrame({"state": [ATTACK, "w" * 300] * 20, "action": ATTACK, "reward": range(40)})
    playout.learn("Blackjack-v1", episodes="200k", seed=0, out=home / "learned")
    playout.compare("Blackjack-v1", ["stick:17", "random"], seed=0, out=home / "compared")
    playout.evaluate(many, one_step=True, out=home / "large")
    playout.evaluate(words, lambda state: ATTACK, one_step=True, out=home / "words")
    playout.evaluate("CliffWalking-v1", lambda state: 0, out=home / "unanswerable")
    playout.report(home / "learned", home / "compared", out=home / "both")
    return home


@pytest.fixture
def visit(browser, pages):
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on(
        "request",
        lambda r: r.is_navigation_request() or r.url.startswith("data:") or trouble.append(r.url),
    )

    def opened(name, width=1200):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto((pages / name / "report.html").as_uri())
        if name != "unanswerable":
            expect(page.locator("#count")).to_contain_text("shown")
        return page

    yield opened
    page.close()
    assert not trouble


@pytest.mark.parametrize("width", [390, 1200])
@pytest.mark.parametrize("name", ["learned", "compared", "large", "words", "unanswerable", "both"])
def test_it_fits_the_screen_and_its_pictures_load(visit, name, width):
    page = visit(name, width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    expect(page.locator("h1")).to_be_in_viewport()


def test_the_table_is_searched_and_sorted_whole(visit, pages):
    page, values = visit("large"), playout.load(pages / "large").states
    first = page.locator("#states tbody tr").first.locator("td").first
    for best in (np.argmin, np.argmax):
        page.get_by_role("button", name="value").click()
        expect(first).to_have_text(str(best(values.figures[:, 0])))
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#states tbody tr")).to_have_count(1800)
    page.fill("#search", "98765")
    expect(page.locator("#states tbody tr")).to_have_count(1)
    expect(first).to_have_text("98765")
    assert (pages / "large" / "report.html").stat().st_size < 5_000_000


def test_a_state_is_found_by_its_parts(visit):
    page = visit("learned")
    page.fill("#search", "(20, 10, 0) stick")
    expect(page.locator("#states tbody tr")).to_have_count(1)


def test_labels_stay_text(visit):
    page = visit("words")
    page.fill("#search", "struck")
    expect(page.locator("#states tbody td").first).to_have_text(ATTACK)
    assert page.title() != "struck"
