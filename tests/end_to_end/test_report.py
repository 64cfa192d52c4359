"""The report, in a real browser."""

import html
import json
import re
import shutil
import subprocess

from harness import ROOT, require

NAME = '</script><b>"x'


def open_in_chromium(project, report):
    """Returns the page as drawn. Fails on any console message or request."""
    require(shutil.which("chromium"), "Chromium")
    log = project.path / "network.json"
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--enable-logging=stderr",
        "--dump-dom",
    ]
    # No name resolves, so the browser's own background traffic goes nowhere either.
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--disable-background-networking"]
    flags += [f"--user-data-dir={project.path}/browser", f"--log-net-log={log}", "--virtual-time-budget=20000"]
    result = subprocess.run(["chromium", *flags, report.as_uri()], capture_output=True, text=True, check=True)
    assert "CONSOLE" not in result.stderr
    events = json.loads(log.read_text())["events"]
    assert not [event for event in events if event.get("params", {}).get("initiator") in ("null", "file://")]
    return re.sub(r"<script.*?</script>", "", result.stdout, flags=re.DOTALL)


def section(page, name):
    return page.partition(f'id="{name}"')[2].partition("<h2>")[0]


def test_it_leads_with_the_answer_and_draws_every_figure(scripted):
    (scripted.path / "<i>a.txt").write_bytes(b"text " * 200)
    scripted.write(
        name=NAME,
        data={"eval": "<i>a.txt"},
        position={"encoding": ["learned", "rope"], "base": [100, 1e4]},
        extend={"scaling": ["none", "yarn"], "factor": [2, 4]},
        train={"seed": [0, 1]},
    )
    report = scripted.folder / "report.html"
    assert f"Report: {report}" in scripted.run("--out", str(scripted.folder)).stderr
    page = open_in_chromium(scripted, report)

    assert f'<h1 id="title">{html.escape(NAME, quote=False)}</h1>' in page
    assert "<b>" not in page and "<i>" not in page
    assert f"the lowest loss, {scripted.value('SELECT min(loss) FROM summary WHERE length = 40'):.3f}." in section(
        page, "answer"
    )
    for figure, curves in {"length": 7, "position": 7, "training": 3}.items():
        assert section(page, figure).count('class="legendtext"') == curves
    assert "trained at 16" in section(page, "position")
    assert section(page, "heat").count('class="hm"') == 2
    assert section(page, "wavelengths").count("js-plotly-plot") == 2
    assert section(page, "problems").count("<td>unsupported</td>") == 2
    assert "ropewalk run sweep.yaml" in section(page, "reproduce")


def test_it_shows_reach_and_each_task(project):
    tasks = ["loss", "needle", "context_gain", "entropy"]
    project.write(
        extend={"scaling": ["none", "fitted"], "factor": 2, "fit_steps": 1}, eval={"tasks": tasks, "samples": 2}
    )
    project.run()
    page = open_in_chromium(project, project.folder / "report.html")
    assert section(page, "reach").count("<tr>") == 3
    assert "accuracy on needle is at least 0.9" in section(page, "reach-note")
    assert page.partition("Accuracy: needle")[2].partition("<h2>")[0].count('class="hm"') == 2
    assert "layer 0" in page and "gain (nats)" in page
    project.run("--set", "eval.tasks=needle", "--set", "eval.lengths=40")
    page = open_in_chromium(project, project.folder / "report.html")
    assert "has the highest needle accuracy, 0.000" in section(page, "answer")
    figure = section(page, "length")
    assert "accuracy at length 40" in figure and figure.count(">0.000</text>") == 2


def test_it_shows_outputs_and_a_modules_source_as_text(project):
    (project.path / "rows.jsonl").write_text(json.dumps({"prompt": NAME, "answer": "<i>"}))
    (project.path / "own.py").write_text(f"# {NAME}\n" + (ROOT / "experiments/methods/template.py").read_text())
    tasks = {"tasks": "prompts", "prompts": "rows.jsonl", "tokens": None, "sample": None}
    project.write(position={"encoding": "module", "module": "own.py:Template"}, eval=tasks)
    project.run()
    page = open_in_chromium(project, project.folder / "report.html")
    assert f"<td>{html.escape(NAME, quote=False)}</td><td>&lt;i&gt;</td>" in page.partition("Accuracy: prompts")[2]
    assert f"# {html.escape(NAME, quote=False)}" in section(page, "reproduce")


def test_five_hundred_cells_are_not_five_hundred_lines(scripted):
    bases = [100 * 2**power for power in range(10)]
    scripted.write(
        position={"base": bases},
        extend={"scaling": ["none", "ntk", "yarn"], "factor": list(range(2, 27))},
        exclude=[{"extend.scaling": "none", "position.base": bases[:-1]}],
    )
    scripted.run()
    page = open_in_chromium(scripted, scripted.path / scripted.ropewalk("report").stdout.strip())
    assert "8 of 501 matching cells" in page
    assert section(page, "length").count('class="legendtext"') == 8
    # The unscaled model is the worst of all, and is drawn all the same.
    assert ">base 51200</text>" in section(page, "length")
    assert {"base", "scaling", "factor"} <= set(re.findall(r'<select name="(.*?)"', page))
