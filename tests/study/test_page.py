"""The page, in a real browser, and the Graphviz text."""

import html
import json
import re
import subprocess

import pytest
from study_models import leaf, recorded_step

import minigrad
from minigrad import nn, study
from minigrad.study import page

# Acts as a user would, and leaves what it saw after each action in the page's title.
DRIVER = """<script>
const text = (id) => document.getElementById(id).innerText.replace(/\\s+/g, " ");
// Labels that reach out of their cell, and so print over a neighbour.
const cells = () => [...document.querySelectorAll("#tensors > div")];
const spills = () => cells().filter((cell) => cell.scrollWidth > cell.clientWidth).length;
document.title = JSON.stringify(ACTIONS.map((action) => {
  if (action.startsWith("#")) document.querySelector(action).dispatchEvent(new MouseEvent("click"));
  else document.body.dispatchEvent(new KeyboardEvent("keydown", { key: action, bubbles: true }));
  const ids = ["op", "progress", "rule", "line", "story", "tensors", "place", "renamed", "marks", "found"];
  const seen = Object.fromEntries(ids.map((id) => [id, text(id)]));
  const count = (selector) => document.querySelectorAll(selector).length;
  return { ...seen, errors, graph: document.getElementById("graph").textContent, costs: text("cost-chart"),
           maps: count("canvas"), drawn: count(".node"), curves: count(".curve[d^=M]"), images: count("img"),
           badges: count(".badge"), crosses: count(".crosses[d^=M]"), spills: spills() };
}));
</script>"""
CATCH_ERRORS = "<head><script>const errors = []; onerror = (message) => errors.push(message)</script>"


def browse(path, *actions, size="1440,900", driver=DRIVER):
    text = path.read_text(encoding="utf-8").replace("<head>", CATCH_ERRORS, 1)
    path.write_text(text + driver.replace("ACTIONS", json.dumps(actions)), encoding="utf-8")
    options = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        f"--window-size={size}",
    ]
    command = ["chromium", *options, f"--user-data-dir={path.parent / 'profile'}", "--dump-dom", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    views = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom, re.DOTALL)[1]))
    assert views[-1]["errors"] == []
    return views


@pytest.mark.browser
def test_buttons_and_keys_walk_a_scalar_example_and_names_stay_text(tmp_path):
    name = "</script><img src=x onerror=alert(1)>$title"
    model = nn.Sequential()
    model.add_module(name, nn.Identity())
    model[0].register_forward_hook(lambda module, inputs, y: y**2)  # <img src=x> </script>
    a, b, c = leaf(2.0), leaf(-3.0), leaf(10.0)
    with study.record() as tape:
        model(a * b + c)
    tape.save_html(tmp_path / "tape.html")
    views = browse(
        tmp_path / "tape.html", "#back", "#forward", "ArrowRight", "ArrowRight", "ArrowLeft", "#back", "#graph .node"
    )
    assert [view["op"] for view in views] == ["pow", "add", "mul", "mul", "add", "pow", "mul"]
    first, _, last, *_ = views
    assert (first["place"].startswith(f"in {name}"), first["images"]) == (True, 0)
    assert first["line"].endswith("# <img src=x> </script>")
    assert (last["progress"], last["rule"]) == ("Step 3 of 3", "da = g * b, db = g * a")
    assert re.fullmatch(r"test_page.py:\d+ model\(a \* b \+ c\)", last["line"])
    assert "da -24 = g * b = 8 * (-3)" in last["tensors"]
    assert last["story"] == "The gradient g arrives from add. The rule adds to a.grad and b.grad."
    assert a.grad is None


@pytest.mark.browser
def test_the_rule_is_also_in_the_users_names_and_masks_and_broadcasts_are_explained(tmp_path):
    scores, bias, mask = leaf([[1.0] * 8] * 8), leaf([0.0] * 8), minigrad.full((8, 8), -minigrad.inf).triu(1)
    with study.record() as tape:
        (scores + bias + mask).logsumexp(1).sum()
    tape.save_html(tmp_path / "tape.html")
    last, masked = browse(tmp_path / "tape.html", "End", "ArrowLeft")
    assert last["renamed"] == "dscores = g, dbias = g"
    assert last["story"].endswith("b was broadcast, so db is summed back to its shape.")
    assert "28 are -inf" in masked["tensors"]


@pytest.mark.browser
def test_the_lenet_page_works_offline(tmp_path):
    study.explain(tmp_path / "lenet.html")
    assert not re.search(r"https?:|\bsrc=|\bhref=|url\(|@import", (tmp_path / "lenet.html").read_text(encoding="utf-8"))
    views = browse(tmp_path / "lenet.html", "Home", *["ArrowRight"] * 12)
    assert [view["op"] for view in views] == [entry.op for entry in reversed(recorded_step("lenet")[1])]
    last = views[-1]
    assert "conv1 · Conv2d" in last["graph"]
    assert "conv1.weight" in last["tensors"]
    assert (last["maps"], last["curves"]) == (5, 1)
    assert re.search(r"conv2d ?×2 [\d.]+ \S+ [\d.]+ kB saved", last["costs"])


@pytest.mark.browser
def test_ten_thousand_entries_open_and_more_are_refused(tmp_path, monkeypatch):
    y = leaf([1.0, minigrad.inf])
    with study.record() as tape:
        for _ in range(9_999):
            y = y.neg()
        y.sum()
    tape.save_html(tmp_path / "long.html")
    (view,) = browse(tmp_path / "long.html", "End")
    assert view["progress"] == "Step 10000 of 10000"
    assert 0 < view["drawn"] < 100
    monkeypatch.setattr(page, "MOST_ENTRIES", 9_999)
    with pytest.raises(ValueError, match="10,000 entries, and a page holds at most 9,999"):
        tape.save_html(tmp_path / "refused.html")
    assert not (tmp_path / "refused.html").exists()


@pytest.mark.browser
@pytest.mark.parametrize("size", ["1280,720", "1000,720"])
def test_no_label_prints_over_another(tmp_path, size):
    study.explain(tmp_path / "lenet.html")
    assert [view["spills"] for view in browse(tmp_path / "lenet.html", *["ArrowRight"] * 12, size=size)] == [0] * 12


@pytest.mark.browser
def test_the_page_marks_what_the_checks_found_and_a_quiz_hides_the_answers(tmp_path):
    w = leaf([4.0, 0.0])
    with study.record() as tape:
        y = w * w.detach()
        loss = minigrad.where(w > 0, w.sqrt(), y).sum()
    tape.grade(loss, [(y, [0, -1])])
    tape.save_html(tmp_path / "tape.html")
    (view,) = browse(tmp_path / "tape.html", "#marks button")
    assert re.findall("first NaN|wrong|cut", view["marks"]) == ["first NaN", "wrong", "cut"]
    assert (view["op"], view["badges"], view["crosses"], "put NaN at [1]" in view["found"]) == ("sqrt", 3, 1, True)
    tape.save_html(tmp_path / "quiz.html", quiz=True)
    hidden, rule, answer = browse(tmp_path / "quiz.html", "#marks button", "#reveal", " ")
    assert (hidden["rule"], rule["rule"]) == ("?", "da = g / (2 * y)")
    assert ["0.25" in view["tensors"] for view in (hidden, rule, answer)] == [False, False, True]


@pytest.mark.browser
def test_the_monitors_page_overlays_runs_and_names_stay_text(tmp_path):
    name, monitors = "</script><img src=x onerror=alert(1)>$title", []
    for clears in True, False:
        model = nn.Sequential()
        model.add_module(name, nn.Linear(2, 2))
        optimizer = minigrad.optim.SGD(model.parameters(), lr=0.01)
        with study.monitor(model, optimizer, name=name) as monitor:
            for _ in range(3):
                if clears:
                    optimizer.zero_grad()
                model(minigrad.ones(2)).square().sum().backward()
                optimizer.step()
        monitors.append(monitor)
    monitors[0].save_html(tmp_path / "run.html", monitors[1], title=name)
    driver = """<script>document.querySelector(".finding[tabindex]").click();
    const count = (selector) => document.querySelectorAll(selector).length;
    document.title = JSON.stringify([{ errors, text: document.body.innerText, images: count("img"),
      lines: count("#update-time .series"), chosen: count("#update-time .chosen") }]);</script>"""
    (view,) = browse(tmp_path / "run.html", driver=driver)
    assert (view["images"], view["lines"], view["chosen"]) == (0, 2, 1)
    assert all(text in view["text"] for text in (name, "no findings", "stale_gradients"))


def test_a_notebook_gets_the_table_and_the_page():
    _, tape, loss = recorded_step("resnet")
    loss.backward()
    shown = tape._repr_html_()
    assert html.escape(str(tape)) in shown
    assert html.unescape(re.search('srcdoc="([^"]*)"', shown)[1]) == tape.to_html()
    assert len(json.loads(re.search('type="application/json">(.*?)</script>', tape.to_html())[1])["order"]) == len(tape)


def test_dot_groups_by_module_and_quotes_names():
    model = nn.Sequential()
    model.add_module('a"]; b\\N&lt;', nn.Linear(2, 2))
    with study.record() as tape:
        model(minigrad.ones(2)).sum()
    text = tape.to_dot()
    assert r'label="a\"]; b\\N&amp;lt; · Linear"' in text
    skeleton = re.sub(r'"(?:[^"\\]|\\.)*"', "", text)
    assert (skeleton.count("subgraph"), skeleton.count("{"), skeleton.count("}"), skeleton.count("->")) == (2, 3, 3, 3)
