from contextlib import closing

import pytest
from report.browser import CHROMIUM, Browser
from report.made_sessions import ETH, OTHER_DIGEST, MadeSession, members, report_data, with_every_picture

from triage.report.bundle import write_bundle
from triage.report.page.layout import page

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")

# WCAG's contrast ratio of the faintest text, against the nearest background that is painted.
LEAST_CONTRAST = """(() => {
  const luminance = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(v => v / 255)
    .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, at) => sum + v * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = node => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const texts = [...document.querySelectorAll("body :not(title)")]
    .filter(node => [...node.childNodes].some(child => child.nodeType === 3 && child.data.trim()));
  return Math.min(...texts.map(node => {
    const style = getComputedStyle(node);
    const ratio = luminance(node instanceof SVGElement ? style.fill : style.color) / luminance(behind(node));
    return Math.max(ratio, 1 / ratio);
  }));
})()"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with closing(Browser(tmp_path_factory.mktemp("profile"))) as browser:
        yield browser


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "report.html").write_bytes(
        members(write_bundle(with_every_picture(folder)).path)["report.html"]
    )
    return folder / "report.html"


def texts(browser: Browser, selector: str) -> list[str]:
    return browser.evaluate(f"[...document.querySelectorAll({selector!r})].map(node => node.textContent)")


def test_the_page_shows_every_picture_and_asks_for_nothing(browser, report):
    browser.open(report, "light")

    assert [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")] == [report.as_uri()]
    assert texts(browser, "header .strong")[0].startswith("Simulated: eth failed in 2 of 2 trials")
    assert texts(browser, ".trials dd") == ["≠✗", "≠✓□"]
    assert texts(browser, ".digests .bad") == ["B"]
    assert OTHER_DIGEST in browser.evaluate("document.querySelector('.digests .bad').title")
    assert texts(browser, "#results .failing")[:2] == [
        "mlpfirst driftsame bits",
        "projectiondriftsfirst drift",
    ]
    assert "ttnn.synchronize_device(dev)" in texts(browser, "#where-it-is-stuck pre")[0]
    assert len(texts(browser, "#latency .plot")) == 2
    assert len(texts(browser, "#results .plot circle")) == 8
    assert browser.evaluate("[...document.links].every(link => document.querySelector(link.hash))")


def test_one_slow_iteration_among_thousands_shows_in_the_chart(browser, report):
    browser.open(report, "light")
    boxes = "[...document.querySelectorAll('#latency .plot:first-of-type g.colour0 polyline')]"

    with_spike, without = browser.evaluate(f"{boxes}.map(line => line.getBBox().height)")
    assert with_spike > 20 * without > 0


def test_the_page_reads_well_in_light_and_dark(browser, report):
    reds = {}
    for scheme in ("light", "dark"):
        browser.open(report, scheme)
        assert browser.evaluate(LEAST_CONTRAST) >= 4.5
        reds[scheme] = browser.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert reds["dark"] < 50 < 200 < reds["light"]


def test_the_page_fits_a_narrow_window(browser, report):
    browser.open(report, "light", width=400)

    assert browser.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_childs_markup_is_shown_as_it_was_printed(browser, tmp_path):
    printed = "</pre><script>document.title = 'ran'</script><img src=x.png> &amp;"
    made = MadeSession(tmp_path)
    made.trial(ETH, "error", files={"stderr": printed}, reason=f'">{printed}')
    (tmp_path / "report.html").write_text(page(report_data(made.end())), encoding="utf-8")
    browser.open(tmp_path / "report.html", "light")

    assert printed in texts(browser, "pre")
    assert browser.evaluate("document.title") == "repro: triage report"
    assert not texts(browser, "script, img")
