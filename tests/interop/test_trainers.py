"""Unmodified verifiers and OpenEnv, each from an environment of its own, play rollouts on a served world."""

import json
import os
from pathlib import Path

import pytest

from tests.support.model_server import Raw
from tests.support.processes import PROGRAMS, ROOT, run
from tests.support.trainers import desk, rows, served

pytestmark = pytest.mark.interop
VERIFIERS, OPENENV = (ROOT / f".venv-{name}" / "bin" for name in ("verifiers", "openenv"))


def test_openenvs_own_clients(cli, model_server):
    desk()
    rows(cli, "openenv")
    with served(model_server, "--protocol", "openenv") as http:
        printed = run(OPENENV / "python", PROGRAMS / "openenv_client.py", str(http.base_url), "rows.jsonl").stdout
    typed, *generic = json.loads(printed)
    assert typed == [["refund_order", "shop_verify", "the_bank_verify", "guess", "submit"], 1]
    assert generic == [[False, True, 1, 1], [False, True, 0.5, 2]] * 2


def test_verifiers(cli, model_server, provider):
    """The policy calls the first tool on order B7, which is right for one task, and the last task's tool fails."""
    desk()
    written = rows(cli, "nemo-gym")
    for row in written:
        row["responses_create_params"]["tools"][1:] = []
    broken = json.loads(json.dumps(written[0]).replace("refund_order", "guess"))
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in [*written, broken]))
    model_server.script = [Raw(400)] * 9
    with served(model_server, "--protocol", "nemo-gym") as http:
        page = (ROOT / "docs/guides/trainers.md").read_text().partition("```toml\n")[2].partition("```")[0]
        config = page.replace("http://127.0.0.1:8765", str(http.base_url)).replace(
            "http://127.0.0.1:8000/v1", provider.url
        )
        Path("eval.toml").write_text(config)
        path = f"{VERIFIERS}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"PRIME_RUNS_MODE": "disabled", "POLICY_KEY": "none", "PATH": path, "UV_NATIVE_TLS": "1"}
        run(VERIFIERS / "vf-eval", "@", "eval.toml", "--no-push", "--no-rich", env=env)
    [file] = Path("outputs").rglob("traces.jsonl")
    traces = [trace for line in file.read_text().splitlines() for trace in json.loads(line)["traces"]]
    ours = {episode["id"]: episode for episode in cli.json("episodes", "list")}
    theirs = {t["info"]["nemo_gym"]["episode"]: t["rewards"]["nemo_gym"]["score"] for t in traces if not t["errors"]}
    assert theirs == {name: episode["reward"] for name, episode in ours.items() if episode["reward"] is not None}
    assert sorted(theirs.values()) == [0.5, 0.5, 1, 1]
    assert [any(trace["rewards"].values()) for trace in traces if trace["errors"]] == [False, False]
