"""Compiles an applet that is not in the farm's jar."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from cardhive.simulator.jvm import JAR, find_java


def compile_applet(sources: Iterable[Path], folder: Path) -> None:
    javac = Path(find_java()).resolve().with_name("javac")
    options = ["-J-XX:TieredStopAtLevel=1", "-Xlint:all,-options,-deprecation", "-Werror", "-g"]
    subprocess.run(
        [javac, *options, "--release", "8", "-cp", JAR, "-d", folder, *sources], check=True
    )
