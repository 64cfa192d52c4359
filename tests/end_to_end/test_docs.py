"""What the docs and the shipped files show keeps working."""

import json
import os
import re
import shlex
import shutil
import subprocess

import jsonschema
import pyarrow
import pytest
import yaml
from harness import BUILD, ROOT, real_text
from pyarrow import parquet

SCHEMA = json.loads((ROOT / "schema/sweep.schema.json").read_text())


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_ten_queries_and_the_pandas_example(scripted, monkeypatch):
    scripted.write(
        position={"encoding": ["learned", "rope"], "base": [100, 1e4]},
        extend={"scaling": ["none", "yarn"], "factor": [2, 4]},
        train={"seed": [0, 1]},
    )
    scripted.run("--out", "runs/quickstart")
    queries = blocks("database.md", "sql")
    assert len(queries) == 10
    for query in queries:
        assert len(scripted.json("query", query)) == len(scripted.sql(query, folder="runs/quickstart")) > 0, query
    monkeypatch.chdir(scripted.path)
    names = {}
    exec(blocks("database.md", "python")[0], names)
    assert names["table"].shape == (7, 2)


def test_the_generated_files_are_current(project):
    assert json.loads(project.ropewalk("settings", "--schema").stdout) == SCHEMA
    assert project.ropewalk("settings", "--format", "markdown").stdout in (ROOT / "docs/settings.md").read_text()


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.yaml")), ids=lambda path: path.name)
def test_experiments_pass_plan_and_the_schema(project, path):
    sweep = yaml.safe_load(path.read_text())
    jsonschema.validate(sweep, SCHEMA)
    if name := sweep["model"].get("pretrained") or sweep["data"].get("tokenizer"):
        project.use_hub(name)
    if "wikitext" in path.name:
        path = shutil.copy(path, project.path)
        (project.path / "wikitext-103").mkdir()
        for split, text in (("train", real_text()), ("validation", real_text()[::-1])):
            parquet.write_table(
                pyarrow.table({"text": [text.decode()]}), project.path / f"wikitext-103/{split}-0.parquet"
            )
    assert project.json("plan", str(path))["to_run"] > 0


def test_the_8b_sweeps_pass_the_schema():
    for path in ROOT.glob("experiments/llama-8b/*.yaml"):
        jsonschema.validate(yaml.safe_load(path.read_text()), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"extend": {"then": [{"then": {"bsae": 5}}]}}, SCHEMA)


def test_the_first_sweep(project):
    """With fewer steps than the starter has."""
    script = "".join(blocks("first-sweep.md", "sh")).replace(
        "init\n", "init\nsed -i 's/steps: 400/steps: 5/; s/^  factor: 4/  factor: 2/' sweep.yaml\n"
    )
    (project.path / "sweep.yaml").unlink()
    environment = os.environ | project.env | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=project.path, env=environment, check=True)
    assert (project.path / "winner/model.safetensors").exists()


def test_the_commands_that_only_read(scripted):
    scripted.write(extend={"scaling": ["none", "yarn"], "factor": 2})
    scripted.run()
    shown = [
        line
        for page in ROOT.glob("docs/*.md")
        for line in re.findall(r"^    ropewalk ((?:results|spectrum) [^>\n]*)", page.read_text(), re.MULTILINE)
    ]
    assert len(shown) >= 2
    for line in shown:
        assert scripted.ropewalk(*shlex.split(line)).stdout


@pytest.mark.parametrize("page", ["../README.md", "extending.md", "tasks.md"])
def test_sweeps_in_the_text_pass_plan(project, page):
    (project.path / "sweep.yaml").write_text(blocks(page, "yaml")[0])
    assert project.to_run("--set", "data.train=text.txt", "--set", "eval.tokens=4096") > 0


def test_the_pages_on_your_own_work_pass_plan(project):
    (project.path / "my_idea.py").write_text(blocks("own-method.md", "python")[0])
    (project.path / "sweep.yaml").write_text(blocks("own-method.md", "yaml")[0])
    assert project.json("plan", "sweep.yaml", "--set", "data.train=text.txt", "--set", "eval.tokens=512")["cells"] == 4
    (project.path / "sweep.yaml").write_text(blocks("algorithms.md", "yaml")[0])
    assert project.to_run() == 3 * 3 * 2 * (1 + 4)
    project.use_hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    (project.path / "questions.jsonl").write_text(blocks("own-task.md", "json")[0])
    (project.path / "sweep.yaml").write_text(blocks("own-task.md", "yaml")[0])
    assert project.to_run("--set", "precision=fp32") == 2


def test_the_recipes_pass_plan(project):
    project.use_hub("EleutherAI/pythia-70m")
    (project.path / "corpus.txt").write_bytes(real_text())
    (project.path / "other-text.txt").write_text(" ".join(map(str, range(20_000))))
    for sweep, jobs in zip(blocks("recipes.md", "yaml"), [12 + 48, 9 + 36, 6, 4 + 10], strict=True):
        (project.path / "sweep.yaml").write_text(sweep)
        assert project.to_run("--set", "precision=fp32") == jobs


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, heading in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if heading:
                titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                    page,
                    heading,
                )


def test_the_formulas_example(project):
    (project.path / "sweep.yaml").write_text(blocks("methods.md", "yaml")[0])
    assert project.json("plan", "sweep.yaml", "--set", "data.train=text.txt", "--set", "eval.tokens=512")["cells"] == 5


def test_the_sweep_pages_example(project):
    example = blocks("sweeps.md", "yaml")[0]
    jsonschema.validate(yaml.safe_load(example), SCHEMA)
    (project.path / "sweep.yaml").write_text(example)
    planned = project.json("plan", "sweep.yaml", "--set", "data.train=text.txt", "--set", "eval.tokens=4096")
    assert (planned["train"], planned["eval"]) == (9, 117)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"train": {"stpes": 5}}, SCHEMA)
