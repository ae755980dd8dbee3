"""The report as a browser lays it out."""

import os
import shutil

import numpy as np
import pytest

import graphprop as gp
from graphprop.report import write_page
from libraries import library
from reference import hnswlib_index, normal

POINTS, QUERIES = normal(0, 1500, 16), normal(1, 600, 16)
HOSTILE = "<img src=x onerror=\"document.title='run'\">" + "w" * 80


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    index, path = hnswlib_index(POINTS, M=6), tmp_path_factory.mktemp("report") / "report.html"
    groups = np.array([HOSTILE, *(f"tenant {n}" for n in range(19))])[np.arange(600) % 20]
    write_page(
        path,
        gp.diagnose(index, queries=QUERIES, groups=groups, rng=0),
        gp.tune(index, target=0.9, queries=QUERIES, rng=0),
        gp.compare(gp.as_graph(index, settings={"ef": 40}), index, queries=QUERIES, rng=0),
    )
    with library("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(offline=True)
        page.requests = []
        page.on("request", lambda request: page.requests.append(request.url))
        page.goto(path.as_uri())
        yield page
        browser.close()


def test_the_first_screen_has_the_verdict_the_findings_and_one_recall(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    boxes = [
        page.locator(part).first.bounding_box() for part in ("h1", "article", ".figure", "svg")
    ]
    tops = [box["y"] for box in boxes]
    assert tops == sorted(tops)
    assert tops[2] < 800
    assert page.locator(".figure").all_inner_texts()[1].startswith("-0.")  # the comparison
    assert page.locator(".figure").count() == 2
    text = page.inner_text("body")
    for expected in ("ef=10", "hnswlib", "UTC", f"graphprop {gp.__version__}", "latency"):
        assert expected in text


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_is_wider_than_the_window(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_labels_stay_text_and_nothing_is_fetched(page):
    for fold in page.locator("summary").all():
        fold.click()
    assert HOSTILE in page.inner_text("body")
    assert page.title() != "run"
    assert len(page.requests) == 1
