import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from support import command, write

import retort

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\"> the words of it"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs `chromium` on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    page, troubles = browser.new_page(), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("request", lambda request: request.url.startswith("file:") or troubles.append(request.url))
    yield lambda path: page.goto(path.absolute().as_uri()) and page
    page.close()
    assert not troubles


def test_the_page(options, data, visit):
    write(data / "english/dev/hate_tweet_22.txt", HOSTILE)
    first, second = retort.run("evidence/en", "empathy/en", **options)
    page = visit(retort.report())
    rows = page.locator("#rows tbody tr")
    assert page.locator(".board tr").count() == 1 + 2 + 3
    assert rows.count() == 4
    assert "waste our water" not in page.inner_text("body")

    page.select_option("[name=run]", label=first.path.name)
    page.check("[name=uncover]")
    page.fill("[name=search]", "ONERROR")
    assert rows.count() == 1
    assert HOSTILE in rows.inner_text()
    page.click("text=Details")
    assert page.text_content("pre") == retort.render("evidence/en", example="22", **options)[0].text
    assert (page.title(), page.locator("img").count()) == ("Retort report", 0)

    page.fill("[name=search]", "")
    page.select_option("[name=order]", "worst")
    assert rows.first.inner_text().startswith(f"en/{first.frame.sort('sbert')['id'][0]}")
    page.select_option("[name=other]", label=second.path.name)
    assert "Imagine" in page.locator("mark").all_inner_texts()
    page.select_option("[name=filter]", "dropped")
    assert page.inner_text("#count") == "No row matches."


def test_a_bundles_curves_and_description(shipped, visit):
    write("retort.toml", f"runs = '{shipped[0].path.parent}'")
    assert visit(retort.report(out="page.html")).locator("polyline").count() == 2
    description = retort.report(format="description", out="system.md").read_text()
    assert shipped[0].digest in description
    assert f"| references kept | {shipped[0].manifest.training.corpus['references kept']} |" in description


def test_tables_are_escaped_and_edits_are_not_overwritten(options):
    [run] = retort.run(write("my_own/a_b.jinja", "{{ text }}"), **options)
    score = f"{run.scores['en'].metrics['sbert']:.3f}"
    for format, separator in (("latex", "&"), ("markdown", "|")):
        text = retort.report(format=format).read_text()
        assert r"my\_own-a\_b" in text
        assert f" {separator} {score} {separator} " in text
    assert command("report", format="latex").exit_code == 0
    edited = write("runs/results.tex", "Mine\n" + Path("runs/results.tex").read_text())
    assert command("report", format="latex").exit_code == 2
    assert edited.read_text().startswith("Mine")
