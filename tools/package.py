"""Writes a relocatable package to dist/. It needs nothing of its host but glibc."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PREFIX = Path(sys.prefix)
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
    """An environment with the host's PyTorch, and the CUDA headers and compiler that its wheels lack."""
    folder = ROOT / ".env" / f"pip-torch-{version}"
    run(sys.executable, "-m", "venv", folder)
    run(
        folder / "bin/pip",
        "install",
        "--quiet",
        f"torch=={version}.*",
        "nvidia-cuda-crt==13.0.*",
        "nvidia-cuda-cccl==13.0.*",
        "nvidia-cuda-nvcc==13.0.*",
        "nvidia-nvvm==13.0.*",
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


def direct_libraries(program: Path, offline: bool) -> dict[str, Path]:
    """Those from our environment. The host brings libc and, to the offline bundle, LibTorch and CUDA."""
    needed = [Path(name).name for name in needed_by(program)]
    if program.name.startswith("libmkl_core"):
        # MKL picks among these as it starts.
        needed += [path.name for path in PREFIX.glob("lib/libmkl_*.so.?") if re.search("avx|def|mc3|cmpt", path.name)]
    if program.name.startswith("libtorch_cuda"):
        needed += [path.name for name in ("nvrtc*", "cudnn_*") for path in PREFIX.glob(f"lib/lib{name}.so.*")]
    ours = [name for name in needed if not (offline and re.match(r"lib(torch|c10|cuda|nccl)", name))]
    return {name: PREFIX / "lib" / name for name in ours if (PREFIX / "lib" / name).exists()}


def libraries_of(programs: list[Path], offline: bool) -> dict[str, Path]:
    found: dict[str, Path] = {}
    while programs:
        new = {name: path for name, path in direct_libraries(programs.pop(), offline).items() if name not in found}
        found |= new
        programs += new.values()
    return found


def copy_binary(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    run("strip", "--strip-unneeded", "-o", destination, source)
    # A library that has no name of its own, as SQLite's, is linked by its full path.
    for name in needed_by(destination):
        if "/" in name:
            run("patchelf", "--replace-needed", name, Path(name).name, destination)


def write_script(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o755)


def credits_for(files: set[str]) -> str:
    """The packages that these files of the environment come from."""
    packages = [json.loads(path.read_text()) for path in sorted(PREFIX.glob("conda-meta/*.json"))]
    used = [one for one in packages if one["name"] in ("cmake", "plotly") or files.intersection(one["files"])]
    lines = [f"{one['name']} {one['version']}: {one.get('license')}\n" for one in used]
    return "This package holds files of these conda-forge packages, under their own licences.\n\n" + "".join(lines)


def assemble(build: Path, bundle: Path, offline: bool) -> None:
    shutil.rmtree(bundle, ignore_errors=True)
    subprocess.run(["cmake", "--install", build, "--prefix", bundle], check=True, stdout=subprocess.DEVNULL)
    programs = {f"bin/{path.name}": build / "bin" / path.name for path in (bundle / "bin").iterdir()}
    programs |= {
        "bin/ompi-mpirun": PREFIX / "bin/mpirun",
        "bin/prterun": PREFIX / "bin/prterun",
        "bin/prted": PREFIX / "bin/prted",
    }
    if offline:
        programs["tests/worker-tests"] = build / "tests/worker-tests"
    search_path = ":".join(f"$ORIGIN/../{path}" for path in (SEARCH_PATH if offline else SEARCH_PATH[:1]))
    libraries = libraries_of(list(programs.values()), offline)
    for name, source in programs.items():
        copy_binary(source, bundle / name)
        run("patchelf", "--force-rpath", "--set-rpath", search_path, bundle / name)
    for name, source in libraries.items():
        copy_binary(source, bundle / "lib" / name)
    for name in ("share/openmpi", "share/prte", "share/pmix"):
        shutil.copytree(PREFIX / name, bundle / name)
    write_script(bundle / "bin/mpirun", MPIRUN)
    (bundle / "THIRD_PARTY").write_text(credits_for({f"lib/{name}" for name in libraries}))
    if offline:
        for name in ("benchmarks", "tests/oracle"):
            shutil.copytree(ROOT / name, bundle / name, ignore=shutil.ignore_patterns("__pycache__"))
        write_script(bundle / "check", (ROOT / "tools/bundle_check.py").read_text())
    else:
        # These make the package something that pip can install.
        (bundle / "packaging").mkdir()
        for name in ("pyproject.toml", "LICENSE", "packaging/wheel_hook.py"):
            shutil.copy(ROOT / name, bundle / name)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument(
        "--offline", action="store_true", help="a small bundle for a GPU host that has PyTorch from pip"
    )
    parser.add_argument("--torch", default="2.11", help="that host's PyTorch, built for CUDA 13 (default: 2.11)")
    parser.add_argument("--unpacked", action="store_true", help="leave it as a folder, and print its path")
    arguments = parser.parse_args()
    build = build_against(pip_python(arguments.torch)) if arguments.offline else arguments.build
    bundle = ROOT / "dist" / ("ropewalk-offline" if arguments.offline else f"ropewalk-{build.name}")
    assemble(build, bundle, arguments.offline)
    if arguments.unpacked:
        return print(bundle)
    archive = bundle.with_suffix(".tar.gz")
    with tarfile.open(archive, "w:gz", compresslevel=6 if arguments.offline else 1) as tar:
        tar.add(bundle, bundle.name)
    shutil.rmtree(bundle)
    print(f"{archive}: {archive.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
