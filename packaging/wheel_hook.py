"""Lets pip install Ropewalk whole, from the relocatable package or from a checkout, which it then builds."""

import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ProgramsHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        package = Path(self.root)
        if (package / "dev").exists():
            # pip's variables would hide the build's own Python packages from it.
            command = ["env", "-u", "PYTHONPATH", "-u", "PYTHONNOUSERSITE", f"{package}/dev", "package", "--unpacked"]
            package = Path(subprocess.check_output(command, text=True).strip())
        build_data["force_include"] = {str(package / "share/ropewalk/python/ropewalk"): "ropewalk"} | {
            str(package / name): f"ropewalk/programs/{name}" for name in ("bin", "lib", "share", "THIRD_PARTY")
        }
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
