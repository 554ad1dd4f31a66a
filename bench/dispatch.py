"""How quickly processes are started, supervised and journalled."""

from collections.abc import Iterator

from . import panel, peers
from .figures import Figure, medians, require
from .lab import Lab

ATTEMPTS, AT_ONCE = 200, 8
COMMAND = ["/bin/echo", '{"issues": []}']


def attempts(lab: Lab) -> Iterator[Figure]:
    """a whole review by 200 inspectors that only echo an answer, eight at a time"""
    engine = {"kind": "command", "command": COMMAND, "max_parallel": AT_ONCE}
    user, repo = (
        lab.user(panel.settings(engine, panel.only_inspectors(ATTEMPTS))),
        lab.repo(files=1, changed=1),
    )

    def sample() -> tuple[float, ...]:
        ran, report = user.review(repo, "--fresh")
        outcomes = [attempt["outcome"] for agent in report["agents"] for attempt in agent["attempts"]]
        require(outcomes == ["ok"] * ATTEMPTS, "an attempt is missing")
        job = (lab, COMMAND, ATTEMPTS, AT_ONCE)
        return ran.seconds, peers.gnu_parallel(*job), peers.pueue(*job)

    ours, parallel, pueue = medians(sample)
    yield Figure(
        "time over GNU parallel's", ours / parallel, "x", "<=", 1, f"{ours:.2f} s; it takes {parallel:.2f} s"
    )
    yield Figure("speed over pueue's", pueue / ours, "x", ">=", 5, f"it takes {pueue:.2f} s")
