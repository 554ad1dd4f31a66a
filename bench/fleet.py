"""How a fleet's throughput grows with its workers, and what a job and a worker cost it."""

import json
import os
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from . import panel
from .figures import Figure, medians, require, staggered_medians, wait_until
from .lab import Lab, User

ANSWER = "echo '{\"issues\": []}'"
MOST_WORKERS = 8
JOBS_EACH, SLEEP_SECONDS = 2, 15
QUICK_JOBS, IDLE_SECONDS = 100, 10


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    """Without its children, so a worker's agents, supervisors and git do not count."""
    return (
        sum(
            int(file.read_text().split()[0]) for file in Path(f"/proc/{process.pid}").glob("task/*/schedstat")
        )
        / 1e9
    )


class Fleet:
    """A server on loopback, and workers that each run one shell command at a time."""

    def __init__(self, lab: Lab, workers: int, command: str) -> None:
        self._lab, self._count, self._command = lab, workers, command
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
            process.wait()

    def _spawn(self, user: User, ready: str, *argv: str | Path) -> None:
        log = user.home / "log"
        with log.open("w") as file:
            self._processes.append(process := subprocess.Popen(argv, env=user.env, stderr=file))
        wait_until(lambda: ready in log.read_text() or process.poll() is not None, str(argv[0]))
        require(process.poll() is None, log.read_text())

    def _start(self) -> None:
        program, host = shutil.which("nats-server"), self._lab.user()
        require(program, "nats-server is not installed")
        flags = ["-a", "127.0.0.1", "-p", "-1", "-m", "-1", "-js"]
        self._spawn(host, "is ready", str(program), *flags, "-sd", host.home, "--ports_file_dir", host.home)
        wait_until(lambda: any(file.stat().st_size for file in host.home.glob("*.ports")), "the ports")
        ports = json.loads(next(host.home.glob("*.ports")).read_text())
        self._monitor, self._fleet = ports["monitoring"][0], {"fleet": {"url": ports["nats"][0]}}
        engines = {"engines": {"bench": {"command": self._command, "max_parallel": 1}}}
        for _ in range(self._count):
            self._spawn(self._lab.user(self._fleet | engines), "is ready", self._lab.assize, "worker")

    def review(self, repo: Path, jobs: int) -> float:
        """The seconds that a review by so many inspectors takes."""
        user = self._lab.user(self._fleet | panel.settings({"remote": True}, panel.only_inspectors(jobs)))
        ran, report = user.review(repo)
        attempts = [attempt for agent in report["agents"] for attempt in agent["attempts"]]
        ended = [(attempt["mode"], attempt["outcome"]) for attempt in attempts]
        require(ended == [("fleet", "ok")] * jobs, f"an attempt is missing: {ended}")
        return ran.seconds

    def spent(self) -> list[float]:
        """So far: the server's CPU seconds, messages and bytes, and the workers' CPU seconds."""
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"{self._monitor}/varz"
        ) as page:
            seen = json.load(page)
        server, *workers = map(cpu_seconds, self._processes)
        return [
            server,
            seen["in_msgs"] + seen["out_msgs"],
            seen["in_bytes"] + seen["out_bytes"],
            sum(workers),
        ]


def fleet_throughput(lab: Lab) -> Iterator[Figure]:
    """whole reviews on one worker and on eight, with two agents for each that sleep 15 s"""

    def seconds(workers: int) -> float:
        with Fleet(lab, workers, f"sleep {SLEEP_SECONDS}; {ANSWER}") as fleet:
            return fleet.review(lab.repo(files=100), workers * JOBS_EACH)

    def sample() -> tuple[float, ...]:
        one, many = seconds(1), seconds(MOST_WORKERS)
        return one / many, one, many

    share, one, many = staggered_medians(sample, 5)
    yield Figure("share of linear", share, "", ">=", 0.9, f"{one:.1f} s on one, {many:.1f} s on eight")


def fleet_cost(lab: Lab) -> Iterator[Figure]:
    """what 100 trivial jobs and eight idle workers cost one server, scaled to 1,000 workers"""
    repo = lab.repo(files=100)

    def sample() -> tuple[float, ...]:
        with Fleet(lab, MOST_WORKERS, ANSWER) as fleet:
            start = fleet.spent()
            time.sleep(IDLE_SECONDS)
            idle, before = fleet.spent(), os.times()
            fleet.review(repo, QUICK_JOBS)
            busy, after = fleet.spent(), os.times()
        dispatcher = (
            after.children_user + after.children_system - before.children_user - before.children_system
        )
        per_job = [(end - begin) / QUICK_JOBS for begin, end in zip(idle, busy, strict=True)]
        per_second = [
            (end - begin) / IDLE_SECONDS / MOST_WORKERS for begin, end in zip(start, idle, strict=True)
        ]
        return *per_job, dispatcher / QUICK_JOBS, *per_second[:2]

    server, messages, size, worker, dispatcher, idle_server, idle_messages = medians(sample)
    job = (
        f"a job: {server * 1e3:.1f} ms of the server, {messages:.0f} messages, {size / 1e3:.0f} KB,"
        f" {dispatcher * 1e3:.0f} ms of the dispatcher, {worker * 1e3:.0f} ms of the worker"
    )
    # Each worker runs eight jobs at once, and each job takes 200 s.
    yield Figure("server cores for the jobs", server * 1000 * 8 / 200, "", "<=", 1, job)
    idle_worker = f"a worker: {idle_server * 1e3:.2f} ms and {idle_messages:.1f} messages a second"
    yield Figure("server cores while idle", idle_server * 1000, "", "<=", 1, idle_worker)
