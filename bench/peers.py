"""The programs that assize is compared with."""

import json
import shlex
import subprocess
import time
from datetime import datetime
from pathlib import Path

from .endpoint import Endpoint, Reply, Request, says
from .figures import require, wait_until
from .lab import Lab, Ran, User


def answer_open_code_review(request: Request) -> Reply:
    """The least that it accepts for 20 files: two groups, a plan, and a review that asks for nothing."""
    if "tools" in request.body:
        done = {"name": "task_done", "arguments": json.dumps({"state": "DONE"})}
        return {
            "role": "assistant",
            "tool_calls": [{"index": 0, "id": "1", "type": "function", "function": done}],
        }
    if b'"label"' in request.prompt:
        return says([{"label": f"g{first}", "files": list(range(first, first + 10))} for first in (0, 10)])
    return says("Read the diff.")


def open_code_review(
    lab: Lab, repo: Path, delay: float = 0, user: User | None = None
) -> tuple[Ran, list[Request]]:
    with Endpoint(answer_open_code_review, delay) as endpoint:
        user = user or lab.user()
        user.env.update(
            OCR_NO_UPDATE="1",
            OCR_ENABLE_TELEMETRY="0",
            OCR_LLM_PROTOCOL="openai",
            OCR_LLM_URL=f"{endpoint.url}/v1/chat/completions",
            OCR_LLM_TOKEN="dummy",
            OCR_LLM_MODEL="gpt-4o",
        )
        program = lab.tools / "peers/node_modules/.bin/ocr"
        ran = user.run(repo, program, "review", "--from", "main", "--to", "feature")
    reviews = sum("tools" in request.body for request in endpoint.requests)
    require(reviews == 2, f"open-code-review reviewed {reviews} groups, and not 2")
    return ran, endpoint.requests


def gnu_parallel(lab: Lab, command: list[str], times: int, at_once: int) -> float:
    user = lab.user()
    ran = user.run(user.home, "parallel", f"-j{at_once}", stdin=f"{shlex.join(command)}\n" * times)
    require(len(ran.stdout.splitlines()) == times, "GNU parallel lost a job")
    return ran.seconds


def pueue(lab: Lab, command: list[str], times: int, at_once: int) -> float:
    """From the first `pueue add` until all have ended, with its daemon already running."""
    user, programs = lab.user(), lab.tools / "conda/bin"

    def ask(*args: str) -> str:
        return subprocess.check_output([programs / "pueue", *args], cwd=user.home, env=user.env, text=True)

    with subprocess.Popen([programs / "pueued"], env=user.env, stdout=subprocess.DEVNULL) as daemon:
        try:
            wait_until(lambda: any(user.home.rglob("*.socket")), "pueued", 30)
            ask("parallel", str(at_once))
            started = time.time()
            for _ in range(times):
                ask("add", "--", shlex.join(command))
            ask("wait", "--quiet")
            tasks = json.loads(ask("status", "--json"))["tasks"].values()
        finally:
            daemon.terminate()
        ends = [task["status"]["Done"] for task in tasks]
    require([end["result"] for end in ends] == ["Success"] * times, "pueue lost a job")
    # `pueue wait` polls, so the time of the last end is taken from its records.
    return max(datetime.fromisoformat(end["end"]).timestamp() for end in ends) - started
