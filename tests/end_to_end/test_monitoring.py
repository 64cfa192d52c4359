"""The exporter and the dashboards, against a real Prometheus and Grafana's published schema."""

import contextlib
import enum
import importlib
import json
import math
import re
import shutil
import socket
import sqlite3
import subprocess
import typing
import urllib.parse
import urllib.request

import pytest
import yaml
from grafana_foundation_sdk.models import dashboard as grafana
from grafana_foundation_sdk.models import prometheus as prometheus_schema
from harness import ROOT, TINY, require, wait_for

FOLDER = ROOT / "dashboards"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("grafana/dashboards/*.json"))}
NAME = '</script><b>"x\\'


def fetch(url, **parameters):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"{url}?{urllib.parse.urlencode(parameters)}"
    ) as answer:
        return answer.read().decode()


def url_served_by(process):
    return re.search(r"http://127\.0\.0\.1:\d+/metrics", process.stderr.readline())[0]


@contextlib.contextmanager
def prometheus(folder, target):
    """The shipped configuration, on free ports and in more of a hurry. Yields a way to ask it."""
    shutil.copytree(FOLDER / "prometheus", folder)
    config = folder / "prometheus.yml"
    config.write_text(config.read_text().replace("127.0.0.1:9877", target).replace("interval: 5s", "interval: 1s"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = [f"--config.file={config}", f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *flags], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("ready to receive" in line for line in server.stderr)
            yield lambda query: json.loads(fetch(f"http://{address}/api/v1/query", query=query))["data"]["result"]
        finally:
            server.kill()


def filled(text, values):
    """Grafana escapes backslashes and quotes in a variable that has one value."""
    return re.sub(r"\$(\w+)", lambda match: re.sub(r'(["\\])', r"\\\1", values[match[1]]), text)


def first_values(dashboard, ask):
    values = {}
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "custom":
            values[variable["name"]] = variable["current"]["value"]
        elif variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", filled(variable["query"], values)).groups()
            options = {series["metric"][label] for series in ask(selector) if label in series["metric"]}
            assert options, variable
            values[variable["name"]] = variable.get("allValue") or max(options, key=lambda text: (len(text), text))
    return values


def test_every_panel_has_data_and_agrees_with_the_database(project):
    require(shutil.which("prometheus") and shutil.which("promtool"), "Prometheus")
    project.write(
        name=NAME,
        extend={"scaling": ["none", "yarn"], "factor": [2, 4]},
        train=[TINY["train"] | {"steps": 5, "validate_every": 2}, TINY["train"] | {"steps": 10**7}],
        eval={"tasks": ["loss", "needle", "context_gain", "entropy"], "samples": 2},
    )
    run = project.start("run", "sweep.yaml", "--out", "runs/tiny", "--workers", "2", "--listen", "0")
    url = url_served_by(run)
    with prometheus(project.path / "prometheus", urllib.parse.urlparse(url).netloc) as ask:
        wait_for(lambda: ask('sum(ropewalk_jobs{status="done"}) == 19') and ask("ropewalk_eta_seconds > 0"))
        shown = {}
        for dashboard in DASHBOARDS.values():
            values = first_values(dashboard, ask)
            for panel in dashboard["panels"]:
                (target,) = panel["targets"]
                series = shown[panel["title"]] = ask(filled(target["expr"], values))
                known = [one for one in series if not math.isnan(float(one["value"][1]))]
                assert series if "peak" in panel["title"] else known, panel["title"]
        subprocess.run(["promtool", "check", "metrics"], input=fetch(url), text=True, check=True)

    def figures(title, label):
        return {one["metric"][label]: float(one["value"][1]) for one in shown[title] if float(one["value"][1])}

    assert figures("State", "sweep") == {NAME: 1}
    assert figures("Jobs by status", "status") == dict(project.sql("SELECT status, count(*) FROM jobs GROUP BY 1"))
    assert figures("Workers by state", "state") == {"busy": 1, "idle": 1}
    assert sorted(float(one["value"][1]) for one in shown["Validation loss"]) == pytest.approx(
        [row[0] for row in project.sql("SELECT loss FROM validation ORDER BY 1")]
    )
    gains = sorted(float(one["value"][1]) for one in shown["Context gain"])
    assert gains == pytest.approx(
        [row[0] for row in project.sql("SELECT context_gain FROM context_gain WHERE status = 'done' ORDER BY 1")]
    )
    query = "SELECT length, loss FROM summary WHERE loss IS NOT NULL ORDER BY 1, 2"
    stored = [pytest.approx(row, rel=1e-12) for row in project.sql(query)]
    for title in ("Loss against length", "Loss by cell and length"):
        assert sorted((int(one["metric"]["length"]), float(one["value"][1])) for one in shown[title]) == stored


def test_serve_finds_runs_as_they_appear_and_bounds_its_series(scripted):
    url = url_served_by(scripted.start("serve", "--listen", "localhost:0"))
    assert "ropewalk_" not in fetch(url)
    scripted.run()
    scripted.run("--out", "runs/large", "--set", f"position.base={list(range(100, 1150))}")
    text = fetch(url)
    assert 'ropewalk_sweep_state{run="tiny",state="finished",sweep="tiny"} 1' in text
    assert len(re.findall(r'^ropewalk_loss\{.*run="large"', text, re.MULTILINE)) == 2000
    assert 'ropewalk_omitted_results{run="large"} 100' in text
    assert not re.search(r'"[^"]*[0-9a-f]{16}[^"]*"[,}]', text)
    assert "in use" in scripted.ropewalk("serve", "--listen", urllib.parse.urlparse(url).netloc, status=2).stderr


def test_a_scrape_does_not_wait_for_squeue(scripted):
    scripted.write(train={"seed": [0, 1]})
    scripted.env["CRASH_SEED"] = "1"
    scripted.run(status=1)
    with (
        contextlib.closing(
            sqlite3.connect(shutil.copyfile(scripted.folder / "results.db", scripted.path / "copy.db"))
        ) as copy,
        copy,
    ):
        copy.execute("UPDATE job_states SET status = 'pending' WHERE status = 'failed'")
    (scripted.path / "copy.db").replace(scripted.folder / "results.db")
    (scripted.folder / "state/submission.json").write_text('{"job": "7", "cluster": "", "sweep": "tiny"}')
    (scripted.path / "squeue").write_text(
        "#!/bin/sh\ntouch asked\nuntil [ -e answer ]; do sleep 0.05; done\necho state=CANCELLED\n"
    )
    (scripted.path / "squeue").chmod(0o755)
    scripted.env["PATH"] = f"{scripted.path}:/usr/bin:/bin"
    url = url_served_by(scripted.start("serve", "--listen", "0"))
    assert 'state="queued",sweep="tiny"} 1' in fetch(url)
    wait_for((scripted.path / "asked").exists)
    assert 'state="queued",sweep="tiny"} 1' in fetch(url)
    (scripted.path / "answer").touch()
    wait_for(lambda: 'state="stopped",sweep="tiny"} 1' in fetch(url))


def test_promtool_accepts_the_configuration_and_the_alerts_fire():
    require(shutil.which("promtool"), "Prometheus")
    for command in ("check config prometheus.yml", "test rules alerts_test.yml"):
        assert subprocess.run(["promtool", *command.split()], cwd=FOLDER / "prometheus").returncode == 0


def conforms(value, hint):
    """Whether JSON fits one of the SDK's types. Its own reader would ignore unknown keys and wrong values."""
    arguments = typing.get_args(hint)
    origin = typing.get_origin(hint)
    if origin is typing.Union:
        return any(conforms(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    if origin is dict or hint in (object, typing.Any):
        return True
    if issubclass(hint, enum.Enum):
        return value in [member.value for member in hint]
    if not hasattr(hint, "to_json"):
        return isinstance(value, (int, float) if hint is float else hint)
    fields = {name.removesuffix("_val").replace("_", ""): kind for name, kind in typing.get_type_hints(hint).items()}
    return isinstance(value, dict) and all(
        key.lower() in fields and conforms(item, fields[key.lower()]) for key, item in value.items()
    )


@pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)
def test_dashboards_fit_grafanas_schema(dashboard):
    assert dashboard["uid"] and "id" not in dashboard
    assert conforms(dashboard | {"panels": []}, grafana.Dashboard)
    assert not conforms({"refesh": "10s"}, grafana.Dashboard)
    for panel in dashboard["panels"]:
        plugin = importlib.import_module(f"grafana_foundation_sdk.models.{panel['type']}")
        assert conforms(panel | {"targets": []}, grafana.Panel), panel["title"]
        assert conforms(panel["targets"], list[prometheus_schema.Dataquery]), panel["title"]
        assert conforms(panel["options"], plugin.Options), panel["title"]
        if custom := panel["fieldConfig"]["defaults"].get("custom"):
            assert conforms(custom, plugin.FieldConfig), panel["title"]


def test_compose_keeps_to_loopback_and_mounts_what_exists():
    services = yaml.safe_load((FOLDER / "compose.yaml").read_text())["services"]
    assert "--web.listen-address=127.0.0.1:9090" in services["prometheus"]["command"]
    assert services["grafana"]["environment"]["GF_SERVER_HTTP_ADDR"] == "127.0.0.1"
    mounts = [volume.partition(":")[0] for service in services.values() for volume in service["volumes"]]
    assert all((FOLDER / mount).is_dir() for mount in mounts if mount.startswith("."))
