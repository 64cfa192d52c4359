"""What comes with an installation."""

import json
import re
import subprocess
import tomllib
import urllib.request

import jsonschema
import yaml
from harness import BUILD, ROOT


def test_installed_programs_run_the_starter_sweep_from_their_own_files(project):
    prefix = project.path / "a prefix"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True, capture_output=True)

    def installed(*arguments):
        subprocess.run(
            [prefix / "bin/ropewalk", *arguments],
            cwd=project.path,
            env=project.env | {"PATH": "/usr/bin:/bin"},
            check=True,
        )

    installed("init", "first")
    text = (project.path / "first.yaml").read_text()
    assert str(ROOT) not in text
    with urllib.request.urlopen(re.match(r"# yaml-language-server: \$schema=(file:\S+)\n", text)[1]) as schema:
        jsonschema.validate(yaml.safe_load(text), json.load(schema))
    installed("run", "first.yaml", "--set", "train.steps=3", "--set", "eval.tokens=256")
    assert (project.path / "runs/first/report.html").stat().st_size > 1e6
    installed("plan", prefix / "share/ropewalk/experiments/needle.yaml")


def test_completion_and_help(project):
    script = project.ropewalk("completion", "bash").stdout

    def offers(line):
        asking = 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _ropewalk; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(
            ["bash", "-c", script + asking, "-", "ropewalk", *line.split(" ")], text=True
        ).split()

    assert offers("re") == ["report", "results", "retry"]
    assert offers("results --pi") == ["--pivot"]
    assert offers("plan x --format l") == ["latex"]
    assert offers("run x --set train.le") == ["train.length="]
    assert offers("run ") == []
    for command in offers("")[:-2]:
        assert f"ropewalk {command} " in project.ropewalk(command, "--help").stdout.partition("Example:")[2]


def test_the_build_refuses_an_include_against_the_order_of_folders(tmp_path):
    def check(folder, included):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "file.h").write_text(f'#include "{included}/other.h"\n')
        command = ["cmake", f"-DROOT={tmp_path}", "-P", ROOT / "cmake/CheckIncludes.cmake"]
        return subprocess.run(command, capture_output=True).returncode == 0

    assert check("worker/model", "worker/position")
    assert not check("worker/model", "worker/train")
    assert not check("worker/model", "orchestrator/stats")


def test_one_version_everywhere(project):
    version = project.ropewalk("--version").stdout.split()[1]
    assert yaml.safe_load((ROOT / "packaging/conda/recipe.yaml").read_text())["package"]["version"] == version
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] == version
    assert f"## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
    assert (ROOT / f"tests/released/{version}.tar.gz").exists()
