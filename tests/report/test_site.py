"""The published site, in a real browser, on a desktop and on a phone."""

import re

import pytest
from packaging.version import Version
from playwright.sync_api import expect

from kerasect.advice.known_faults import catalogue
from kerasect.report import files
from tests.conftest import ROOT, make_record, store_of
from tests.report.conftest import IN_A_BROWSER, REPORT, SITE

pytestmark = IN_A_BROWSER
IS_ON_TOP = """element => {
    const box = element.getBoundingClientRect();
    const points = [[box.left + 4, box.top + 4], [box.right - 4, box.bottom - 4]];
    return points.every(([x, y]) => element.contains(document.elementFromPoint(x, y)));
}"""
CLIPPING = "Gradient clipping acts on each replica alone"


def cell(page, name):
    return page.locator(f"[data-cell='{name}']")


def ask(page, address):
    page.goto(f"{SITE}#{address}")


def status(page):
    return page.get_attribute("#mine", "data-status")


def headings(page):
    return page.locator("thead tr:last-child th").all_inner_texts()


def copied(page, button):
    page.click(button)
    expect(page.locator(button)).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def open_made_up(page, folder, *records, state=""):
    files.write(store_of(folder / "results", *records), folder)
    page.goto(f"{(folder / 'index.html').as_uri()}#{state}")


@pytest.fixture(scope="module")
def without_xla(tmp_path_factory):
    """A site on which XLA fails on 3.6.0, is switched off on 3.16.0, and works on JAX."""
    jax = {"keras": "3.16.0", "tensorflow": None, "backend": "jax", "backend_version": "0.6.0"}
    records = [
        make_record(probe=probe, **where)
        for probe in ("nan", "evaluate", "sync", "metrics")
        for where in ({}, {"keras": "3.16.0"}, jax)
    ]
    records += [
        make_record(probe="xla_amp", variant="xla", outcome="fail"),
        make_record(probe="xla_amp", variant="xla", outcome="unsupported", keras="3.16.0"),
        make_record(probe="jax_xla_amp", **jax),
    ]
    folder = tmp_path_factory.mktemp("site")
    files.write(store_of(folder / "results", *records), folder)
    return (folder / "index.html").as_uri()


# "What do I install?" and "Am I affected?"


def test_the_first_screen_answers_both_questions_without_loading_the_evidence(desktop):
    ask(desktop, "keras=3.7.0")
    for text in ("What should I install?", "pip install", "Yes.", "not on real GPUs"):
        expect(desktop.get_by_text(text).first).to_be_in_viewport()
    assert desktop.locator("script[src]").count() == 0
    assert (REPORT / "index.html").stat().st_size < 1_000_000


def test_one_can_choose_one_device_and_a_backend(page):
    ask(page, "keras=3.9.1&version=2.19.0&need=clipping")
    assert status(page) == "affected"
    page.get_by_label("I train on").select_option("one device")
    assert CLIPPING not in page.inner_text("#mine") and "NaN" not in page.inner_text("#mine")
    expect(page.locator("#install .same")).to_have_text("kerasect pin --need clipping --replicas 1")
    assert page.locator("[data-cell^='clipping|'].silent").count() == 0
    page.get_by_label("My backend").select_option("JAX")
    expect(page.locator("#install")).to_contain_text("KERAS_BACKEND=jax")
    expect(page.get_by_label("My JAX")).to_have_value("")
    assert "|jax|" in page.locator("#grid button").first.get_attribute("data-cell")


def test_xla_leaves_a_way_out_and_gets_no_all_clear(page):
    for keras, fault in (("3.10.0", "XLA fails"), ("3.16.0", "Not available: XLA")):
        ask(page, f"keras={keras}&version=2.18.0&need=xla")
        expect(page.locator("#yours")).to_contain_text(fault)
        assert status(page) == "affected"
    for card in ("#install", "#move"):
        expect(page.locator(f"{card} .command").first).to_contain_text("keras==3.")
    ask(page, "keras=tf-keras 2.18.0&version=2.18.0&need=accumulation")
    expect(page.locator("#yours")).to_contain_text("Not available: Gradient accumulation")


def test_where_nothing_has_a_feature_the_page_says_how_to_do_without(page, without_xla):
    page.goto(f"{without_xla}#keras=3.6.0&version=2.18.0&need=xla")
    for card in ("#install", "#mine"):
        expect(page.locator(card)).to_contain_text("Compile with jit_compile=False")
        expect(page.locator(f"{card} .command").first).to_contain_text("keras==3.16.0")
        expect(page.locator(f"{card} .elsewhere")).to_contain_text("On JAX, all of it works")


def test_tensorflow_alone_reassures_nobody(page):
    ask(page, "version=2.19.0")
    expect(page.locator("#mine")).to_contain_text("affected if you have Keras 3.5.0 to 3.9.2")
    assert status(page) == "unknown"
    page.fill("#version", "2.15.1")
    expect(page.locator("#mine")).to_contain_text("comes with Keras 2.15")


def test_silent_faults_are_never_folded_away(page):
    for address in ("", "&need=nadam"):
        ask(page, f"keras=3.16.0&version=2.18.0{address}")
        assert page.locator("#others .silent:visible").count() > 0
        assert page.locator(".answers details .silent").count() == 0
        assert status(page) == ("ok" if address else "unknown")


def test_an_older_release_does_not_look_better_than_the_newest(page):
    def silent(keras):
        ask(page, f"keras={keras}&version=2.18.0")
        expect(page.locator("#mine")).to_contain_text(f"This is for Keras {keras}")
        items = page.locator("#mine > :not(#move) li:has(.silent, .hidden)")
        return {*items.evaluate_all("items => items.map(item => item.dataset.title)")}

    newest = silent("3.16.0")
    for keras in ("3.8.0", "3.9.2"):
        older = silent(keras)
        assert CLIPPING in older and len(older) > len(newest)
    expect(page.locator("#move")).to_contain_text(re.compile("It (adds no|would add)"))


def test_the_report_of_nan_on_four_gpus_is_wherever_3_10_is(page):
    ask(page, "keras=3.9.2&version=2.18.0")
    for place in ("#move", "#reported"):
        expect(page.locator(place).get_by_text("NaN on 4 GPUs")).to_be_visible()
    page.fill("#keras", "3.10")
    expect(page.locator("#mine .verdict + .notice")).to_contain_text("NaN on 4 GPUs")
    page.click("[data-cell='nan|tensorflow|3.10.0'].reported")
    expect(page.locator("#evidence .notice")).to_contain_text("NaN on 4 GPUs")
    page.goto(f"{REPORT.as_uri()}/faults/nan.html")
    expect(page.locator("#summary + .notice")).to_contain_text("NaN on 4 GPUs")


def test_the_command_brings_cuda_unless_told_otherwise(page):
    ask(page, "")
    page.get_by_label("Gradient clipping", exact=True).check()
    wanted = r"pip install 'tensorflow\[and-cuda]==[\d.]+' keras==[\d.]+"
    assert re.fullmatch(wanted, copied(page, "#install .copy"))
    assert (REPORT / page.get_attribute("#install a[download]", "href")).is_file()
    lines = "words => words.map(word => word.getClientRects().length)"
    assert {*page.locator(".command span").evaluate_all(lines)} == {1}
    page.select_option("#gpu", "0")
    expect(page.locator("#install .command")).to_contain_text("pip install tensorflow==")


def test_versions_that_were_not_measured_get_neighbours_and_a_command(desktop):
    ask(desktop, "keras=3.9.7&tensorflow=2.19.0")
    assert desktop.locator("#nearby a").all_inner_texts() == [
        f"Keras {version} with TensorFlow 2.19.0" for version in ("3.9.2", "3.10.0")
    ]
    expect(desktop.locator("#mine .command")).to_have_text("kerasect check --live")
    desktop.fill("#keras", "3.9.7; rm x")
    assert desktop.locator("#mine .command").count() == 0
    desktop.fill("#keras", "3.4.1")
    expect(desktop.locator("#mine")).to_contain_text("pip will not install these versions together")


# Links and history


def test_each_answer_has_a_link_that_opens_it(page):
    ask(page, "need=strings&keras=3.7.0&replicas=4")
    for part in ("what", "am-i-affected", "features"):
        said = page.inner_text(f"#{part}")
        link = copied(page, f"#{part} .share")
        page.goto("about:blank")
        page.goto(link)
        expect(page.locator(f"#{part} h2")).to_be_in_viewport()
        assert page.inner_text(f"#{part}") == said


def test_back_returns_to_the_last_view(page):
    page.goto(SITE)
    page.locator("[value=strings]").check()
    page.locator("#keras").press_sequentially("3.7.0")
    page.locator("#grid button").first.click()
    page.go_back()
    expect(page.locator("#evidence")).to_be_hidden()
    page.locator("#grid button").first.click()
    page.click("#close")
    expect(page).not_to_have_url(re.compile("cell="))
    page.click("#yours a[href='faults/nan.html']")
    page.go_back()
    expect(page.locator("#keras")).to_have_value("3.7.0")
    page.go_back()
    expect(page.locator("#keras")).to_have_value("")
    expect(page.locator("[value=strings]")).to_be_checked()
    page.go_back()
    expect(page.locator("[value=strings]")).not_to_be_checked()


# The grid


def test_tf_keras_and_the_repairs_stand_beside_the_newest_keras(page):
    ask(page, "")
    row = page.locator("[data-cell^='clipping|']")
    row.first.evaluate("cell => cell.scrollIntoView({block: 'center', inline: 'nearest'})")
    wanted = ("tf-keras .*: works", "with the repairs .*: works", "Keras 3.*: silently wrong")
    for at, words in enumerate(wanted):
        expect(row.nth(at)).to_have_attribute("aria-label", re.compile(words))
        assert row.nth(at).evaluate(IS_ON_TOP)


def test_a_range_covers_only_releases_that_were_measured(page, records):
    ours = [r for r in records if r.api == "keras" and re.fullmatch(r"3[\d.]+", r.keras)]
    releases = sorted({record.keras for record in ours}, key=Version)
    ask(page, "replicas=4")
    labels = page.locator("[data-cell^='nan|']").evaluate_all("all => all.map(c => c.ariaLabel)")
    named = []
    for listed in re.findall(r"Keras (3[\d., to]+) on TensorFlow: (?!not)", "\n".join(labels)):
        for ends in (each.split(" to ") for each in listed.split(", ")):
            named += releases[releases.index(ends[0]) : releases.index(ends[-1]) + 1]
    assert {*named} == {record.keras for record in ours if record.replicas == 4} < {*releases}


def test_every_word_in_a_cell_is_explained(page):
    ask(page, "")
    used = {*page.locator("#grid button span").all_text_contents()}
    assert used == {*page.locator("#legend dt").all_text_contents()}
    assert all(text.endswith(".") for text in page.locator("#legend dd").all_text_contents())
    assert not re.search(r"probe|raises|\+repairs", page.inner_text("#features"))


def test_a_cell_opens_its_evidence_and_the_link_keeps_it(page):
    ask(page, "every=1")
    cell(page, "sync|tensorflow|3.4.1").click()
    link = copied(page, "#evidence .share")
    page.goto("about:blank")
    page.goto(link)
    dialog = page.locator("#evidence")
    for text in ("wrong weights or numbers", "0.824717", "--probe sync:main --keras 3.4.1"):
        expect(dialog).to_contain_text(text)
    expect(dialog).to_be_in_viewport(ratio=1)
    assert dialog.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")
    dialog.evaluate("dialog => dialog.scrollTop = 300")
    assert page.locator("#close").evaluate(IS_ON_TOP)
    page.click("#close")
    cell(page, "xla|tensorflow|3.10.0").click()
    expect(dialog).to_contain_text("merge_call")
    assert dialog.evaluate("dialog => dialog.scrollTop") == 0
    assert "`" not in "".join(dialog.locator("dd, li").all_inner_texts())


def test_the_headings_stay_when_the_page_scrolls(page):
    ask(page, "")
    page.locator("#scroll").evaluate("box => scrollBy(0, box.getBoundingClientRect().top + 250)")
    page.wait_for_function("() => document.querySelector('#scroll').style.length")
    heading = page.locator("thead tr:last-child th").first
    expect(heading).to_be_in_viewport(ratio=1)
    page.wait_for_function(IS_ON_TOP, arg=heading.element_handle())


def test_the_grids_filters_change_only_the_grid(desktop):
    ask(desktop, "keras=3.7.0")
    others = desktop.locator(".answers, #faults")
    before = others.all_inner_texts()
    desktop.select_option("#replicas", "1")
    assert {*desktop.locator("[data-cell^='nan|'] span").all_inner_texts()} >= {"✓ works"}
    assert desktop.locator("[data-cell^='nan|'].silent").count() == 0
    desktop.select_option("#replicas", "")
    desktop.select_option("#devices", "gpu")
    assert desktop.locator("#grid .reported").count() > 0
    assert desktop.locator("#grid .mark:not(.unmeasured)").count() == 0
    assert others.all_inner_texts() == before


def test_every_release_and_every_probe_can_be_shown(desktop):
    ask(desktop, "every=1&everything=1")
    assert len(headings(desktop)) > 41
    for name, words in {
        "gan|tensorflow|3.4.1": "A GAN.*silently wrong",
        "convnet|tensorflow|3.7.0": "stops with an error",
        "clipping|tensorflow|3.9.2": "silently wrong",
        "nadam|tensorflow|3.9.2": "no fault of its own",
        "xla|tensorflow|3.4.1": "stops with an error",  # Only an imitation of GPUs hangs there.
        "xla|tensorflow|3.10.0": "stops with an error",
        "xla|tensorflow|3.16.0": "not available",
    }.items():
        expect(cell(desktop, name)).to_have_attribute("aria-label", re.compile(words))


def test_backends_stand_side_by_side(desktop):
    ask(desktop, "view=compare")
    for name, words in (("tensorflow", "✕ silently wrong"), ("jax", "✓ works")):
        expect(cell(desktop, f"clipping|{name}|3.16.0")).to_have_text(words)
    expect(cell(desktop, "xla|jax|3.16.0")).to_contain_text("works")


def test_tensorflow_is_named_only_where_it_changes_the_answer(desktop, tmp_path):
    versions = ("2.16.1", "2.17.0", "2.18.0")
    records = [make_record(keras="3.6.0", tensorflow=version) for version in versions]
    records += [make_record(keras="3.7.0", tensorflow=version) for version in versions[1:]]
    wrong = make_record(keras="3.7.0", tensorflow="2.16.1", outcome="fail", check=True)
    open_made_up(desktop, tmp_path, *records, wrong)
    assert [text.split("\n") for text in desktop.locator("#grid button").all_inner_texts()] == [
        ["✕ silently wrong", "TensorFlow 2.16.1", "✓ works", "TensorFlow 2.17.0 to 2.18.0"],
        ["✓ works"],
    ]


def test_a_cell_that_was_not_measured_says_how_to_measure_it(desktop):
    ask(desktop, "cell=parity:lora|tensorflow|3.11.1")
    expect(desktop.locator("#evidence .command")).to_contain_text(
        "kerasect run --keras 3.11.1 --backend tensorflow --probe parity:lora"
    )


def test_the_keyboard_reaches_every_cell_and_nothing_hides_the_focus(desktop):
    ask(desktop, "")
    desktop.focus("#about a")
    seen = []
    for key in ("Tab", "End", *["ArrowDown"] * 14, *["ArrowLeft"] * 14, *["ArrowUp"] * 14):
        desktop.keyboard.press(key)
        name, is_on_top = desktop.evaluate(
            f"() => [document.activeElement.dataset.cell, ({IS_ON_TOP})(document.activeElement)]"
        )
        assert is_on_top, key
        seen.append(name)
    assert any("|2.1" in name for name in seen) and any("|tf-keras" in name for name in seen)
    desktop.keyboard.press("Enter")
    expect(desktop.locator("#evidence")).to_be_visible()
    desktop.keyboard.press("Escape")
    expect(cell(desktop, seen[-1])).to_be_focused()


def test_a_probes_words_stay_text(desktop, tmp_path):
    words = "</script><img src=x onerror=alert(1)>|x"
    record = make_record(
        probe=words, outcome="fail", signature=words, observed={words: words}, built_in=False
    )
    open_made_up(desktop, tmp_path, record)
    desktop.click("#grid button")
    expect(desktop.locator("#runs")).to_contain_text(f"Reason{words}")
    assert desktop.locator("img").count() == 0


# The other pages


def test_xla_is_filed_with_the_faults_of_the_newest_keras(page):
    ask(page, "")
    page.click("[data-shelf='open'] a[href='faults/xla.html']")
    expect(page.locator("#summary")).to_contain_text("only switches the feature off")
    expect(page.locator(".releases dt:has(.unavailable) + dd")).to_contain_text("3.16.0")


def test_a_faults_page_begins_with_its_commits_and_could_be_filed_as_it_stands(page):
    page.goto(f"{REPORT.as_uri()}/faults/nan.html")
    for text in ("28d39c0cc7 broke it in 3.7.0", "4aae578b7f fixed it in 3.10.0", "nan.py"):
        expect(page.locator("#summary").get_by_text(text)).to_be_in_viewport()
    assert page.locator(".values tr").last.inner_text().split() == ["loss", "1", "NaN"]
    assert "Keras 3.7.0 to 3.9.2" in page.inner_text(".releases")
    page.click("summary")
    issue = copied(page, "details .copy")
    assert (ROOT / "probes/examples/nan.py").read_text().strip() in issue
    assert "keras/commit/28d39c0cc7" in issue


@pytest.mark.parametrize("name", [n for n, each in catalogue().faults.items() if each.patch][:1])
def test_a_faults_patch_is_at_the_top_of_its_page(page, name):
    page.goto(f"{REPORT.as_uri()}/faults/{name}.html")
    expect(page.locator(f"#summary a[href='{name}.patch']")).to_be_in_viewport()


def test_the_page_for_those_who_leave_keras_2(page):
    ask(page, "")
    page.get_by_role("link", name="Moving from Keras 2").click()
    in_both = [catalogue().faults[name] for name in ("unreduced-penalty", "saved-penalty")]
    faults = [f for f in catalogue().faults.values() if f.one_device and f not in in_both]
    for each in (*faults, *catalogue().differences.values(), catalogue().faults["clipping"]):
        entry = page.locator(".entry", has=page.locator("h3", has_text=each.title))
        expect(entry.locator("dt:text('Releases') + dd")).to_contain_text("Keras 3.")
        expect(entry.locator("dt:text('What to do') + dd")).not_to_be_empty()
    only_in_keras_2 = catalogue().faults["nadam"].title
    for title in (only_in_keras_2, *(fault.title for fault in in_both)):
        assert title not in page.inner_text("main")


def test_a_fault_that_nobody_looked_for_is_not_counted_as_cured(page, tmp_path):
    general = ("nan", "evaluate", "sync", "metrics")
    records = [make_record(probe=probe, keras="3.16.0") for probe in general]
    records += [make_record(probe=probe, outcome="fail") for probe in general]
    open_made_up(page, tmp_path, *records, state="keras=3.6.0&version=2.18.0")
    expect(page.locator("#move")).to_contain_text("were not looked for on this Keras")
    expect(page.locator("#move")).not_to_contain_text("It keeps")
    expect(page.locator("#gives-up").get_by_text("were not looked for")).to_be_visible()


def test_tensorflow_alone_tells_of_the_keras_that_it_brings(page):
    ask(page, "version=2.18")
    expect(page.locator("#mine")).to_contain_text(re.compile(r"which has \d+ silent faults"))
    ask(page, "version=2.15")
    expect(page.locator("#mine")).to_contain_text("comes with Keras 2.15")


@pytest.mark.parametrize("name", ["from-keras-2.html", "faults/training-false.html"])
def test_nobody_is_sent_from_one_fault_into_the_next(page, name):
    page.goto((REPORT / name).as_uri())
    warning = page.get_by_text("has another fault in this feature: The layers after")
    expect(warning).to_be_visible()
