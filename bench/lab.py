"""Where the rows work: repositories, and users who have an empty HOME and no keys."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import repos
from .figures import require


@dataclass
class Ran:
    started: float
    seconds: float
    # The peak resident size of its largest process.
    megabytes: float
    stdout: str


@dataclass
class User:
    home: Path
    assize: Path
    env: dict[str, str]

    @property
    def state(self) -> Path:
        return self.home / "state"

    def configure(self, settings: object) -> None:
        file = self.home / ".config/assize/engines.yaml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))

    def run(self, cwd: Path, *argv: str | Path, stdin: str = "") -> Ran:
        # A child of this process would count the memory that it was forked with.
        peak = self.home / "peak"
        timed = ["/usr/bin/time", "-f", "%M", "-o", str(peak), *map(str, argv)]
        started = time.monotonic()
        ran = subprocess.run(timed, cwd=cwd, env=self.env, input=stdin, capture_output=True, text=True)
        seconds = time.monotonic() - started
        require(
            ran.returncode == 0, f"{argv} exited {ran.returncode}: {ran.stdout[-2000:]}{ran.stderr[-2000:]}"
        )
        return Ran(started, seconds, megabytes(peak.read_text()), ran.stdout)

    def review(self, repo: Path, *flags: str) -> tuple[Ran, dict[str, Any]]:
        ran = self.run(repo, self.assize, "review", "--json", *flags)
        report = json.loads(ran.stdout)
        require(report["complete"] and report["verdict"], f"the review did not happen: {ran.stdout[:2000]}")
        return ran, report


@dataclass
class Lab:
    root: Path
    assize: Path
    tools: Path

    def directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.root))

    def repo(self, files: int = 1000, changed: int = 20, added_lines: int = 17) -> Path:
        """By default a change of about 21 KB."""
        repo = self.directory()
        repos.make(repo, files, changed, added_lines)
        return repo

    def user(self, settings: object = None, **env: str) -> User:
        home = self.directory()
        user = User(home, self.assize, {"PATH": os.defpath, "HOME": str(home), "LANG": "C.UTF-8", **env})
        user.env["ASSIZE_STATE_DIR"] = str(user.state)
        user.env["PATH"] = os.pathsep.join([str(self.programs()), os.defpath])
        if settings:
            user.configure(settings)
        return user

    def programs(self) -> Path:
        """Links to the programs that a version manager may keep outside the system's directories."""
        links = self.root / "bin"
        if not links.exists():
            links.mkdir()
            for name in ("git", "node"):
                (links / name).symlink_to(shutil.which(name) or name)
        return links


def megabytes(kibibytes: str) -> float:
    return int(kibibytes) * 1024 / 1e6
