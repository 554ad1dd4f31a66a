"""Points the real agent CLIs at a loopback endpoint, and refuses them as their vendors do."""

import json
import subprocess
import time
from pathlib import Path

from . import panel
from .endpoint import Endpoint, Failure
from .lab import Lab, User

MODELS = {"claude": "claude-sonnet-4-6", "codex": "gpt-5.4", "gemini": "gemini-2.5-pro"}
KEY = "dummy-key-for-the-benchmark"
QUIET_CLAUDE = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}


def refusal(status: int, message: str, /, **fields: object) -> Failure:
    return Failure(status, {"type": "error", "error": {"message": message, **fields}})


OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."
DAILY_LIMIT = {
    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
    "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}],
}
REFUSALS = {
    ("claude", "401"): refusal(401, "invalid x-api-key", type="authentication_error"),
    ("claude", "quota"): refusal(400, "Your credit balance is too low.", type="invalid_request_error"),
    ("codex", "401"): refusal(401, "Incorrect API key provided.", code="invalid_api_key"),
    ("codex", "quota"): refusal(429, OVER_QUOTA, type="insufficient_quota", code="insufficient_quota"),
    ("gemini", "401"): refusal(401, "API key not valid.", code=401, status="UNAUTHENTICATED"),
    ("gemini", "quota"): refusal(
        429, OVER_QUOTA, code=429, status="RESOURCE_EXHAUSTED", details=[DAILY_LIMIT]
    ),
}


def program(lab: Lab, cli: str) -> Path:
    return lab.tools / "npm/node_modules/.bin" / cli


def confined(lab: Lab, vendor: Endpoint, **env: str) -> User:
    # Whatever else a CLI asks for ends at the endpoint too, which refuses it.
    return lab.user(HTTPS_PROXY=vendor.url, NO_PROXY="127.0.0.1", **env)


def user_of(lab: Lab, cli: str, vendor: Endpoint, fallback: Endpoint) -> User:
    """A user with one inspector, whose L1 is the CLI and whose L2 is an API."""
    user = confined(lab, vendor, BENCH_KEY=KEY)
    codex_args = [f"--disable={feature}" for feature in ("plugins", "apps", "enable_request_compression")]
    codex_args += ["-canalytics.enabled=false", f"-cchatgpt_base_url={vendor.url}/cg"]
    own: dict[str, dict[str, object]] = {
        "claude": {"env": QUIET_CLAUDE},
        "codex": {"args": codex_args, "base_url": f"{vendor.url}/v1"},
        "gemini": {"env": {"METADATA_SERVER_DETECTION": "none"}},
    }
    engine = {"command": [str(program(lab, cli))], "base_url": vendor.url, "api_key_env": "BENCH_KEY"}
    settings = panel.settings(panel.api(fallback), panel.only_inspectors(1))
    settings["engines"][cli] = engine | own[cli]
    settings["levels"] = {"L1": {"engine": cli, "model": MODELS[cli]}, "L2": settings["levels"]["L1"]}
    user.configure(settings | {"escalation": {"sticky": False}})

    gemini = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
    }
    (user.home / ".gemini").mkdir()
    (user.home / ".gemini/settings.json").write_text(json.dumps(gemini))
    return user


def claude_alone(lab: Lab, patience: float) -> str:
    """What claude does with a 401 when nothing watches it."""
    with Endpoint(lambda _: REFUSALS["claude", "401"]) as vendor:
        user = confined(lab, vendor, ANTHROPIC_BASE_URL=vendor.url, ANTHROPIC_API_KEY=KEY, **QUIET_CLAUDE)
        argv = [str(program(lab, "claude")), "-p", "--model", MODELS["claude"], "--tools", ""]
        started = time.monotonic()
        try:
            subprocess.run(
                argv, cwd=user.home, env=user.env, input=b"Hello", capture_output=True, timeout=patience
            )
            ending = f"gave up after {time.monotonic() - started:.0f} s"
        except subprocess.TimeoutExpired:
            ending = f"was still retrying after {patience:.0f} s"
        return f"alone it {ending} and {len(vendor.requests)} requests (one sample)"
