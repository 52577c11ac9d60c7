"""The build hook that compiles the farm's jar on its way into a wheel."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FARM_JAR = Path("simulator", "farm.jar")


class FarmJarHook(BuildHookInterface[Any]):
    """Runs Maven, so that a wheel never holds a stale jar or none."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return  # It runs the checkout's jar, which make keeps up to date.
        maven = shutil.which("mvn")
        if maven is None:
            raise SystemExit("Building cardhive needs Maven (mvn) and a JDK, 17 or later, on PATH.")
        status = subprocess.call([maven, "-q", "-B", "clean", "package"], cwd=self.root)
        if status != 0 or not Path(self.root, FARM_JAR).is_file():
            raise SystemExit(f"Maven did not build {FARM_JAR}. It needs a JDK, 17 or later.")
