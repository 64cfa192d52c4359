"""Writes a relocatable bundle for a GPU host that is offline and has only a pip-installed PyTorch."""

import argparse
import functools
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PREFIX = Path(sys.prefix)
PROGRAMS = [
    "bin/ropewalk",
    "bin/ropewalk-coordinator",
    "bin/ropewalk-worker",
    "bin/ropewalk-engine",
    "bin/ropewalk-loopback.so",
    "tests/worker-tests",
]
# `check` makes site-packages a link to the host's.
SEARCH_PATH = ["lib", *(f"site-packages/{path}/lib" for path in ("torch", "nvidia/cu13", "nvidia/nccl"))]
MPIRUN = """#!/bin/sh
# Open MPI looks for its files where it was built, unless told.
root=$(dirname "$(dirname "$(readlink -f "$0")")")
export OPAL_PREFIX="$root" PRTE_PREFIX="$root" PMIX_PREFIX="$root" OMPI_PRTERUN="$root/bin/prterun"
exec "$root/bin/ompi-mpirun" "$@"
"""


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True)


def pip_python(version: str) -> Path:
    """An environment with the host's PyTorch, and the CUDA headers that its wheels lack."""
    folder = ROOT / ".env" / f"pip-torch-{version}"
    run(sys.executable, "-m", "venv", folder)
    run(
        folder / "bin/pip",
        "install",
        "--quiet",
        f"torch=={version}.*",
        "nvidia-cuda-crt==13.0.*",
        "nvidia-cuda-cccl==13.0.*",
    )
    return folder / "bin/python"


def build_against(python: Path) -> Path:
    find_torch = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    torch = subprocess.check_output([python, "-c", find_torch], text=True).strip()
    build = ROOT / "build/offline"
    options = [f"-DLibTorch_ROOT={torch}", f"-DCMAKE_PREFIX_PATH={PREFIX}", f"-DCMAKE_CXX_COMPILER={PREFIX}/bin/g++"]
    options += [
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
        "-DROPEWALK_CUDA=ON",
        "-DROPEWALK_TESTS=ON",
        "-DROPEWALK_WERROR=ON",
    ]
    run("cmake", "--fresh", "-S", ROOT, "-B", build, "-G", "Ninja", "--log-level=WARNING", *options)
    run("cmake", "--build", build, "--parallel", len(os.sched_getaffinity(0)), "--target", "programs", "worker-tests")
    return build


def needed_by(program: Path) -> list[str]:
    return subprocess.check_output(["patchelf", "--print-needed", program], text=True).splitlines()


@functools.cache
def libraries_of(program: Path) -> dict[str, Path]:
    """Those from our environment. The host brings libc, LibTorch and CUDA."""
    needed = [Path(name).name for name in needed_by(program)]
    theirs = re.compile(r"lib(torch|c10|cuda|nccl)")
    found = {
        name: PREFIX / "lib" / name for name in needed if not theirs.match(name) and (PREFIX / "lib" / name).exists()
    }
    return found | {name: path for library in found.values() for name, path in libraries_of(library).items()}


def copy_binary(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    run("strip", "--strip-unneeded", "-o", destination, source)
    # A library that has no name of its own, as SQLite's, is linked by its full path.
    for name in needed_by(destination):
        if "/" in name:
            run("patchelf", "--replace-needed", name, Path(name).name, destination)


def assemble(build: Path, bundle: Path) -> None:
    shutil.rmtree(bundle, ignore_errors=True)
    programs = {name: build / name for name in PROGRAMS}
    programs |= {
        "bin/ompi-mpirun": PREFIX / "bin/mpirun",
        "bin/prterun": PREFIX / "bin/prterun",
        "bin/prted": PREFIX / "bin/prted",
    }
    libraries: dict[str, Path] = {}
    for name, source in programs.items():
        copy_binary(source, bundle / name)
        run(
            "patchelf",
            "--force-rpath",
            "--set-rpath",
            ":".join(f"$ORIGIN/../{path}" for path in SEARCH_PATH),
            bundle / name,
        )
        libraries |= libraries_of(source)
    for name, source in libraries.items():
        copy_binary(source, bundle / "lib" / name)
    for name in ("share/openmpi", "share/prte", "share/pmix"):
        shutil.copytree(PREFIX / name, bundle / name)
    shutil.copytree(build / "share/ropewalk", bundle / "share/ropewalk")
    for name in ("benchmarks", "tests/oracle"):
        shutil.copytree(ROOT / name, bundle / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "LICENSE", bundle)
    for name, text in {"bin/mpirun": MPIRUN, "check": (ROOT / "tools/bundle_check.py").read_text()}.items():
        (bundle / name).write_text(text)
        (bundle / name).chmod(0o755)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument("--offline", action="store_true", required=True, help="leave out LibTorch and CUDA")
    parser.add_argument("--torch", default="2.11", help="the host's PyTorch version, built for CUDA 13 (default: 2.11)")
    arguments = parser.parse_args()
    bundle = ROOT / "dist/ropewalk-offline"
    assemble(build_against(pip_python(arguments.torch)), bundle)
    archive = bundle.with_suffix(".tar.gz")
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(bundle, bundle.name)
    shutil.rmtree(bundle)
    print(f"{archive}: {archive.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
