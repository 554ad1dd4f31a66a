"""The memory of a review and of the daemon."""

import time
from collections.abc import Iterator

from . import panel, peers
from .daemon import Daemon
from .endpoint import Endpoint
from .figures import Figure, medians, require, staggered_medians, wait_until
from .lab import Lab

RUNS, INSPECTORS = 125, 8
AGENTS = RUNS * INSPECTORS
# The threads that did a review's file work end after an idle second, and the daemon then shrinks.
SETTLING_SECONDS = 4
WATCHED_SECONDS = 5


def review(lab: Lab) -> Iterator[Figure]:
    """peak memory of a review with a briefer, seven API inspectors and an auditor"""

    def sample() -> tuple[float, float]:
        return user.review(repo, "--fresh")[0].megabytes, peers.open_code_review(lab, repo)[0].megabytes

    with Endpoint(panel.answers(dynamic=4, findings=2), delay=0.1) as endpoint:
        user, repo = lab.user(panel.settings(panel.api(endpoint))), lab.repo()
        ours, theirs = medians(sample)
    yield Figure("peak memory", ours, " MB", "<=", 40, f"open-code-review's largest process {theirs:.0f} MB")


def in_flight(lab: Lab) -> Iterator[Figure]:
    """the daemon while 125 reviews of 20 files each have eight API requests open"""
    # Changes that differ share no prompt and no answer.
    repos = [lab.repo(files=20 + number) for number in range(RUNS)]

    def sample() -> tuple[float, float, int]:
        with Endpoint(panel.answers()) as endpoint:
            engine = panel.api(endpoint) | {"max_parallel": AGENTS}
            settings = panel.settings(engine, panel.only_inspectors(INSPECTORS)) | {
                "daemon": {"max_runs": RUNS}
            }
            endpoint.hold()
            with Daemon(lab.user(settings)) as daemon:
                runs = [daemon.submit(repo) for repo in repos]
                wait_until(lambda: endpoint.in_flight == AGENTS, f"{AGENTS} open requests")
                children = daemon.children_megabytes()
                endpoint.release()
                agents = [agent for run in runs for agent in daemon.result(run)["agents"]]
                answered = sum(
                    [attempt["outcome"] for attempt in agent["attempts"]] == ["ok"] for agent in agents
                )
                return daemon.peak_megabytes(), children, AGENTS - answered

    peak, children, lost = medians(sample)
    reference = f"its own peak {peak:.0f} MB, and its git processes {children:.0f} MB"
    yield Figure("memory", peak + children, " MB", "<=", 250, reference)
    yield Figure("agents lost", lost, "", "<=", 0, f"of {AGENTS:,}; one that needs a second attempt counts")


def idle(lab: Lab) -> Iterator[Figure]:
    """the daemon with a schedule that is not due, some seconds after it has done a review"""

    def sample() -> tuple[float, ...]:
        repo = lab.repo()
        schedule = {"name": "leap", "repo": str(repo), "cron": "0 3 29 2 *"}
        with Daemon(lab.user(panel.settings(panel.api(endpoint)) | {"schedules": [schedule]})) as daemon:
            daemon.ask("/v1/runs")
            fresh = daemon.megabytes()
            require(daemon.result(daemon.submit(repo))["complete"], "the review did not happen")
            time.sleep(SETTLING_SECONDS)
            before = daemon.activity()
            time.sleep(WATCHED_SECONDS)
            after = daemon.activity()
            return fresh, daemon.megabytes(), abs(after[0] - before[0]), abs(after[1] - before[1]) / 1e6

    with Endpoint(panel.answers(dynamic=4, findings=2)) as endpoint:
        fresh, used, wakeups, milliseconds = staggered_medians(sample, seconds_apart=1)
    yield Figure("resident memory", used, " MB", "<=", 20, f"just started, before it shrinks, {fresh:.1f} MB")
    yield Figure(f"wake-ups in {WATCHED_SECONDS} s", wakeups, "", "<=", 0, f"{milliseconds:.3f} ms of CPU")
