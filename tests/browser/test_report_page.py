"""The report in headless Chromium and Firefox. Run with: python bootstrap.py browser"""

import os
import re
import shlex
import shutil

import numpy as np
import pig
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import playout

ATTACK = "<script>document.title='struck'</script><img src=x>"
PROGRAMS = {"CHROMIUM": ["chromium", "google-chrome"], "FIREFOX": ["firefox-esr", "firefox"]}


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    name = request.param
    path = os.environ.get(name) or next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    assert path, f"Install {name.title()}, or name its program in the variable {name}."
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        if name == "FIREFOX":  # This channel drives an ordinary Firefox, by WebDriver BiDi.
            reloads = {
                "browser.sessionhistory.max_total_viewers": 0
            }  # The driver needs it for Back.
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=path, firefox_user_prefs=reloads
            )
        else:
            yield playwright.chromium.launch(executable_path=path, args=quiet)


def hit_below(hand, hard, soft):
    return int(hand[0] < (soft if hand[2] else hard))


def customers():
    rng, rows = np.random.default_rng(0), 6000
    offer = rng.choice(["mail", "call", "none"], rows)
    visit = rng.random(rows) < 0.1 + 0.2 * (offer == "mail")
    return pl.DataFrame({"age": rng.uniform(18, 80, rows), "offer": offer, "visit": 1 * visit})


@pytest.fixture(scope="session")
def pages(tmp_path_factory):
    home = tmp_path_factory.mktemp("reports")
    rng = np.random.default_rng(0)
    many = pl.DataFrame(
        {"state": np.arange(100_000), "action": 0, "reward": rng.normal(size=100_000)}
    )
    words = pl.DataFrame({"state": [ATTACK, "w" * 300] * 20, "action": ATTACK, "reward": range(40)})
    playout.learn("Blackjack-v1", episodes="200k", seed=0, out=home / "learned")
    playout.compare("Blackjack-v1", ["random", "stick:17"], seed=0, out=home / "compared")
    playout.evaluate(many, one_step=True, out=home / "large")
    playout.evaluate(words, lambda state: ATTACK, one_step=True, out=home / "words")
    playout.evaluate("CliffWalking-v1", "always:up", seed=0, out=home / "unanswerable")
    log = playout.record("Blackjack-v1", "stick:20", epsilon=0.4, episodes=6000, seed=0).to_frame()
    playout.learn(log, seed=0, out=home / "logged")
    playout.evaluate(log, "stick:17", out=home / "weighed")
    playout.evaluate(log, "always:hit", out=home / "hopeless")
    roles = {"state": "age", "action": "offer", "reward": "visit"}
    playout.learn(customers(), one_step=True, columns=roles, seed=0, out=home / "customers")
    playout.learn("FrozenLake8x8-v1", episodes="100k", seed=0, out=home / "lake")
    playout.learn("MountainCar-v0", episodes=600, seed=0, out=home / "car")
    ranges = {"hard": (12, 20), "soft": (12, 20)}
    playout.tune("Blackjack-v1", hit_below, ranges, tolerance=0.03, seed=0, out=home / "tuned")
    playout.evaluate(
        pig.game, pig.at_20, episodes=200, engine="interpreted", seed=0, out=home / "game"
    )
    playout.report(
        *(home / one for one in ("learned", "logged", "compared", "lake")), out=home / "all"
    )
    return home


@pytest.fixture
def visit(browser, pages):
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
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
KINDS = ["learned", "compared", "large", "words", "unanswerable", "all", "logged", "weighed"]
KINDS += ["customers", "lake", "car", "tuned", "game"]
FIRST_SCREEN = """() => [...document.querySelectorAll("h1, p, pre, caption, th")]
    .filter(one => one.checkVisibility() && one.getBoundingClientRect().top < innerHeight)
    .map(one => one.innerText).join(" ")"""
TRADE = (
    r"robust|importance|weight|estimator|gradient|tail|horizon|\breturns?\b|standard error|state_\d"
)
ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"


def rows(page, table="#states"):
    return page.locator(f"{table} tbody tr").evaluate_all(ROWS)


def captioned(page, words):
    return rows(page, f"table:has(caption:has-text({words!r}))")


def filtered(page, **wanted):
    for column, value in wanted.items():
        field = page.get_by_label(f"Filter by {column.replace('_', ' ')}", exact=True)
        if field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(str(value))
        else:
            field.fill(str(value))
    return rows(page)


@pytest.mark.parametrize("name", KINDS)
def test_it_opens_in_plain_words_fits_the_screen_and_cuts_no_number(visit, name):
    page = visit(name)
    assert not re.search(TRADE, page.evaluate(FIRST_SCREEN)) or name == "unanswerable"
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        for part in ("h1", ".conduct", ".verdict"):
            expect(page.locator(part).first).to_be_in_viewport()
    for summary in page.locator("summary").all():
        summary.press("Enter")
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        fits = f"({CUT})() === 0 && document.documentElement.scrollWidth <= {width}"
        page.wait_for_function(fits, timeout=20_000)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert not re.search(r"--[a-z]", " ".join(page.locator("h1, p").all_inner_texts()))


def test_the_settings_that_are_as_good_are_listed_and_mapped(visit, pages):
    page, settings = visit("tuned"), pl.read_csv(pages / "tuned" / "settings.csv")
    as_good = settings.filter(standing="as good").select("hard", "soft").rows()
    listed = [
        (int(row[0]), int(row[1])) for row in captioned(page, "Settings") if row[2] == "as good"
    ]
    assert listed == as_good
    assert len(as_good) > 1
    expect(page.get_by_alt_text("How the settings that were tried stand")).to_be_visible()


def test_a_network_is_told_in_the_tasks_names(visit, pages):
    page = visit("car")
    expect(page.locator(".conduct")).to_contain_text(
        'The higher speed is, the likelier it is to choose "push right"'
    )
    for caption in ("What each input does to the action", "A sample episode"):
        expect(page.get_by_alt_text(caption)).to_be_visible()
    assert not (pages / "car" / "policy.csv").exists()


def test_advice_is_a_command_that_is_copied_by_keyboard(visit):
    page = visit("unanswerable")
    expect(page.locator(".verdict")).to_contain_text("What to do: Set a time limit")
    for _ in range(2):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".copy").first).not_to_have_text("Copy the command")
    words = shlex.split(page.evaluate("getSelection().toString()"))
    assert words[:5] == ["playout", "evaluate", "CliffWalking-v1", "--policy", "always:up"]
    assert words[-2:] == ["--horizon", "1000"]


def test_learning_and_scoring_are_counted_apart(visit):
    page = visit("learned")
    expect(page.locator(".verdict")).to_contain_text(
        "from 200,000 episodes, scored on 20,000 others"
    )
    expect(page.locator("main")).to_contain_text("Those in policy.csv are from learning.")


def test_each_column_has_a_filter(visit):
    found = filtered(visit("lake"), column=8, action="right")
    assert {(row[2], row[3]) for row in found} == {("8", "right")}
    page = visit("learned")
    assert filtered(page, hand="hard", total=10, action="stick") == []
    found = filtered(page, hand="soft", total=18, dealer="A", action="")
    assert [row[:3] for row in found] == [["soft", "18", "A"]]
    found = filtered(page, hand="", total="", dealer="", value=">0.9")
    assert min(float(row[5]) for row in found) > 0.9


def test_the_rows_follow_the_filters_after_going_back(visit, pages):
    page = visit("learned")
    filtered(page, hand="soft")
    page.goto((pages / "unanswerable" / "report.html").as_uri())
    page.go_back()
    expect(page.locator("#count")).to_contain_text("shown")
    chosen = page.get_by_label("Filter by hand").input_value()
    assert {row[0] for row in rows(page)} == ({chosen} if chosen else {"hard", "soft"})


def test_runs_side_by_side_share_an_axis_only_within_a_task(visit):
    page = visit("all", 2560)
    assert page.get_by_alt_text("Each run's value").evaluate_all(
        "all => all.map(one => one.alt)"
    ) == ["Each run's value on Blackjack-v1."]
    expect(page.locator("#states")).not_to_have_class("stacked")
    headers = page.locator("#states th").all_text_contents()
    assert [one.split(": ")[-1] for one in headers[3:8]] == [*["action"] * 4, "actions differ"]
    differing = filtered(page, actions_differ="yes")
    assert all(len({cell.split()[0] for cell in row[3:7]}) > 1 for row in differing)
    expect(page.locator("tr.differs")).to_have_count(len(differing))


def test_a_log_gives_the_gain_with_its_interval(visit):
    gain = r"for the logged player, it gains 0\.\d+ \(95% interval 0\.\d+ to 0\.\d+\)"
    expect(visit("weighed").locator(".against")).to_contain_text(re.compile(gain))


def test_a_log_counts_the_changed_actions_and_marks_the_doubtful_ones(visit):
    page = visit("logged")
    usual = {True: "hit", False: "stick"}
    changed = [row for row in rows(page) if row[3].split()[0] != usual[int(row[1]) < 20]]
    page.locator("summary").press("Enter")
    expect(page.locator("details")).to_contain_text(f"usual action in {len(changed)} of")
    assert ["hard", "20", "10", "stick"] in [row[:4] for row in filtered(page, settled="yes")]
    assert ["soft", "18", "2"] in [row[:3] for row in filtered(page, settled="no")]


def test_a_table_of_customers_is_told_in_its_own_words(visit):
    page = visit("customers")
    assert not re.search("player|episode|per decision", page.locator("main").inner_text())
    expect(page.locator("h1")).to_contain_text(re.compile(r"visit averages 0\.\d+ per row"))
    expect(page.locator(".conduct")).to_contain_text("no split did clearly better")
    actions = {row[0]: row for row in captioned(page, "One action for every row")}
    low, high = map(float, actions["none"][4].split(" to "))
    assert (set(actions), 0 < low < 0.2 < high) == ({"mail", "call", "none"}, True)


def test_a_comparison_writes_out_its_losses_and_shows_the_winners_choices(visit, pages):
    page, found = visit("compared"), playout.load(pages / "compared")
    chance = 100 * found.distributions[1].chance_below(0).mean
    assert float(captioned(page, "chance of losing")[1][1]) == pytest.approx(chance, abs=0.01)
    expect(page.get_by_role("columnheader", name='gain over "random"')).to_be_visible()
    assert page.locator("#states th").all_text_contents()[3] == "stick:17 (winner): action"
    assert all((row[3] == "hit") == (int(row[1]) < 17) for row in rows(page))


def test_the_lakes_slipping_is_in_the_text(visit):
    expect(visit("lake", 390).locator(".conduct")).to_contain_text("Moves may slip sideways")


def test_an_interval_stays_within_the_range(visit):
    heading = visit("hopeless").locator("h1").inner_text()
    assert min(map(float, re.findall(r"-\d[\d.]*\d|-\d", heading))) == -1


def test_a_game_is_told_in_games_with_a_sample_of_one(visit):
    page = visit("game")
    expect(page.locator("h1")).to_contain_text("per game")
    moves = captioned(page, "A sample game")
    assert all((row[-1] == "hold") == (int(row[4]) >= 20) for row in moves)
    assert len(moves) == 15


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


def test_sorting_is_by_true_values_and_from_the_top(visit, pages):
    page, values = visit("learned"), playout.load(pages / "learned").states
    holder = page.get_by_role("region")
    holder.evaluate("holder => holder.scrollTop = 900")
    page.get_by_role("button", name="value").press("Enter")
    expect(page.locator("th[aria-sort]")).to_have_count(1)
    known = [row for row in rows(page) if row[5] != "\N{EN DASH}"]
    hands = [
        (int(n), 1 if card == "A" else int(card), hand == "soft") for hand, n, card, *_ in known
    ]
    means = [values[hand].mean for hand in hands]
    assert means == sorted(means)
    assert holder.evaluate("holder => holder.scrollTop") == 0
    holder.evaluate("holder => holder.scrollTop = 900")
    filtered(page, hand="hard")
    assert holder.evaluate("holder => holder.scrollTop") == 0


def test_the_table_is_filtered_and_sorted_whole(visit, pages):
    page, values = visit("large"), playout.load(pages / "large").states
    first = page.locator("#states tbody tr").first.locator("td").first
    for best in (np.argmin, np.argmax):
        page.get_by_role("button", name="value").click()
        expect(first).to_have_text(str(best(values.figures[:, 0])))
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#states tbody tr")).to_have_count(1800)
    filtered(page, state=98765)
    expect(page.locator("#states tbody tr")).to_have_count(1)
    expect(first).to_have_text("98765")
    assert (pages / "large" / "report.html").stat().st_size < 5_000_000


def test_labels_stay_text(visit):
    page = visit("words")
    filtered(page, state=ATTACK)
    expect(page.locator("#states tbody td").first).to_have_text(ATTACK)
    assert page.title() != "struck"
