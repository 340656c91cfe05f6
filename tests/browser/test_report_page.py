"""The report in headless Chromium. Run with: python bootstrap.py browser"""

import os
import re
import shutil

import casino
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
    log = playout.record("Blackjack-v1", "stick:20", epsilon=0.4, episodes=6000, seed=0)
    playout.learn(log.to_frame(), seed=0, out=home / "logged")
    playout.learn("FrozenLake-v1", episodes="100k", seed=0, out=home / "lake")
    playout.learn(casino.game, "epsilon-greedy", episodes=4000, seed=0, out=home / "casino")
    playout.learn("MountainCar-v0", episodes=600, seed=0, out=home / "searched")
    rule = lambda state, n: int(state[0] < n)  # noqa: E731
    playout.tune("Blackjack-v1", rule, {"n": (12, 20)}, episodes="50k", seed=0, out=home / "tuned")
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

    def opened(name, width=1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto((pages / name / "report.html").as_uri())
        if page.locator("#states").count():
            expect(page.locator("#count")).to_contain_text("shown")
        return page

    yield opened
    page.close()
    assert not trouble


CUT = """() => [...document.querySelectorAll("td, th")].filter(cell => {
    const box = cell.getBoundingClientRect();
    const holder = cell.closest(".holder").getBoundingClientRect();
    return box.width && (box.right > holder.right + 1 || box.left < holder.left - 1);
}).length"""
KINDS = ["learned", "compared", "large", "words", "unanswerable", "both"]
KINDS += ["logged", "lake", "casino", "searched", "tuned"]


def rows(page):
    return [row.split("\t") for row in page.locator("#states tbody tr").all_inner_texts()]


def search(page, text):
    before = page.locator("#count").inner_text()
    page.fill("#search", text)
    expect(page.locator("#count")).not_to_have_text(before)
    return rows(page)


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("name", KINDS)
def test_it_fits_the_screen_and_cuts_no_number(visit, name, width):
    page = visit(name, width)
    expect(page.locator("h1")).to_be_in_viewport()
    expect(page.locator(".verdict").first).to_be_in_viewport()
    for summary in page.locator("summary").all():
        summary.press("Enter")
    page.wait_for_function(f"({CUT})() === 0", timeout=5000)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    prose = " ".join(page.locator("h1, p, li").all_inner_texts())
    assert not re.search(r"--[a-z]", prose)


def test_a_weak_answer_says_why_and_what_to_do(visit):
    box = visit("casino").locator(".verdict")
    expect(box).to_contain_text("Why:")
    expect(box).to_contain_text("What to do: Learn for longer, or give the policy actions")


def test_numbers_are_sought_only_in_the_state(visit):
    page = visit("logged")
    assert {tuple(row[:2]) for row in search(page, "16 10")} == {("16", "10")}
    found = search(page, "hard 10")
    assert {(row[0], row[2]) for row in found} == {("10", "0")}
    assert {row[4].split()[0] for row in found} <= {"hit", "stick"}


def test_a_page_from_a_log_says_what_was_held_out(visit):
    page = visit("logged")
    expect(page.locator(".verdict")).to_contain_text("4,800 episodes, scored on 1,200 others")
    expect(page.locator(".against")).to_contain_text(re.compile(r"-0\.3\d+ for the logged player"))
    page.locator("summary").press("Enter")
    expect(page.locator("details")).to_contain_text("the held-out episodes never tried")


def test_a_comparison_marks_its_winner_and_its_lead(visit):
    page = visit("compared")
    expect(page.locator("h1")).to_contain_text('"stick:17" wins')
    expect(page.locator(".against")).to_contain_text('leads "random" by 0.3')
    expect(page.get_by_role("rowheader", name="stick:17 (winner)")).to_be_visible()


def test_a_comparison_beside_a_run_names_its_policies(visit):
    page = visit("both")
    expect(page.get_by_role("button", name="compared (stick:17): value")).to_be_visible()
    expect(page.get_by_alt_text("Each run's value.")).to_have_count(1)


def test_a_map_names_cells_and_moves(visit):
    page = visit("lake")
    expect(page.locator("img").first).to_have_attribute("alt", re.compile("where its episodes go"))
    assert search(page, "row 1, column 1")[0][:3] == ["0", "row 1, column 1", "left"]


def test_a_state_that_learning_never_saw_is_a_guess(visit):
    assert search(visit("casino"), "guess")


def test_sorting_is_by_true_values_and_from_the_top(visit, pages):
    page, values = visit("learned"), playout.load(pages / "learned").states
    holder = page.get_by_role("region")
    holder.evaluate("holder => holder.scrollTop = 900")
    page.get_by_role("button", name="value").press("Enter")
    expect(page.locator("th[aria-sort]")).to_have_count(1)
    means = [values[tuple(map(int, row[:3]))].mean for row in rows(page) if row[6] != "\N{EN DASH}"]
    assert means == sorted(means)
    assert holder.evaluate("holder => holder.scrollTop") == 0
    holder.evaluate("holder => holder.scrollTop = 900")
    search(page, "hard")
    assert holder.evaluate("holder => holder.scrollTop") == 0


def test_the_command_is_copied_by_keyboard(visit):
    page = visit("searched")
    page.locator("summary").focus()
    page.keyboard.press("Tab")
    expect(page.locator("pre")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".copy")).not_to_have_text("Copy the command")
    assert page.evaluate("getSelection().toString()").startswith("playout learn MountainCar-v0")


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
