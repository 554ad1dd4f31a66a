"""Makes repositories whose branch `feature` changes some of the files of `main`."""

import os
import subprocess
from pathlib import Path

GIT_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
KEPT_LINES = 12


def path_of(number: int) -> str:
    return f"src/part{number // 50}/module{number}.py"


def source(number: int, added_lines: int) -> str:
    kept = (f"    amount += fee({number}, {line})\n" for line in range(KEPT_LINES))
    added = (f"    amount = round(amount * rate({number}, {line}), 2)\n" for line in range(added_lines))
    return f"def total_{number}(amount):\n{''.join(kept)}{''.join(added)}    return amount\n"


def changed_line(number: int) -> tuple[int, str]:
    """The number and the code of the first line that the change adds to a file."""
    return KEPT_LINES + 2, source(number, 1).splitlines()[KEPT_LINES + 1].strip()


def git(repo: Path, *args: str, stdin: str = "") -> str:
    ran = subprocess.run(
        ["git", *args], cwd=repo, env=GIT_ENV, input=stdin, text=True, check=True, stdout=subprocess.PIPE
    )
    return ran.stdout


def commit(branch: str, files: int, added_lines: int, parent: str = "") -> str:
    texts = ((path_of(number), source(number, added_lines)) for number in range(files))
    blobs = "".join(f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in texts)
    author = "committer bench <bench@example.invalid> 1700000000 +0000"
    return f"commit refs/heads/{branch}\n{author}\ndata 7\nTotals\n{parent}{blobs}\n"


def make(repo: Path, files: int, changed: int, added_lines: int) -> None:
    git(repo, "init", "-q", "-b", "main")
    history = commit("main", files, 0) + commit("feature", changed, added_lines, "from refs/heads/main\n")
    git(repo, "fast-import", "--quiet", stdin=history)
    git(repo, "checkout", "-q", "feature")
    # Git reads every file that is as new as the index, which in a repository at work few are.
    for number in range(files):
        os.utime(repo / path_of(number), (1700000000, 1700000000))
    git(repo, "update-index", "--refresh")


def diff_bytes(repo: Path) -> int:
    return len(git(repo, "diff", "main", "feature"))
