"""Each cloud's own client, given only a trial's environment, in every mode."""

import asyncio
import hashlib
import hmac
import json
import os
import re
import sys
import time
import urllib.request
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml

from cacheeval.core.errors import InputError
from cacheeval.core.transcript import Run, Say
from cacheeval.gateway.upstream.cold import Isolation
from cacheeval.gateway.upstream.credentials import Credentials
from cacheeval.processes.environment import gateway_variables
from cacheeval.suite.model import Provider
from support.clouds import AGENT, GOOGLE_FILE, PLACES, Cloud, SocketProvider, cloud_clients, google_login
from support.gateway import DUMMY, gateway
from support.project import UNTIMED, Project
from support.provider import KEY

STEPS = (Run("sh ci.sh", expect=("ran sh ci.sh",)), Run("ls", expect=("ran ls",)), Say("Fixed."))
AWS_SECRET, AWS_TOKEN = "aws-secret-0123456789", "aws-session-0123456789"
BEARER = ("authorization", f"Bearer {KEY}")
SIGNED = ("x-amz-security-token", AWS_TOKEN)
# The client, the variable with the user's key, and the header in which the provider must get it.
ROUTES = [
    ("AzureOpenAI", "AZURE_OPENAI_API_KEY", ("api-key", KEY)),
    ("AnthropicFoundry", "ANTHROPIC_FOUNDRY_API_KEY", ("x-api-key", KEY)),
    ("AnthropicBedrock", None, SIGNED),
    ("boto3", None, SIGNED),
    ("AnthropicVertex", None, BEARER),
    ("genai", None, BEARER),
    ("AnthropicBedrockMantle", None, SIGNED),
    ("AnthropicAWS", None, SIGNED),
    ("AnthropicGoogleCloud", None, BEARER),
    ("BedrockOpenAI", None, SIGNED),
    ("bedrock runtime", None, SIGNED),
    ("thread", "ANTHROPIC_API_KEY", BEARER),
    ("conversation", "OPENAI_API_KEY", BEARER),
    ("websocket", "OPENAI_API_KEY", BEARER),
]
OTHERS_KEYS = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY"), "another-hosts-key")


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with cloud_clients(tmp_path_factory.mktemp("home")) as run:
        yield run


@pytest.fixture(autouse=True)
def login(monkeypatch, tmp_path):
    """Static credentials, so that the gateway never looks for the machine's. Google's need a call."""
    static = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": AWS_SECRET, "AWS_SESSION_TOKEN": AWS_TOKEN}
    off = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "NO_PROXY": "127.0.0.1"}
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "CLOUDSDK"))]:
        monkeypatch.delenv(name)
    file = tmp_path / "google.json"
    files = {
        "HOME": str(tmp_path),
        "GOOGLE_APPLICATION_CREDENTIALS": str(file),
        "GOOGLE_CLOUD_PROJECT": "mine",
    }
    for name, value in (static | off | files).items():
        monkeypatch.setenv(name, value)
    return lambda cloud: file.write_text(google_login(f"{cloud.url}/token", "refresh"))


@pytest.mark.parametrize("client", [route[0] for route in ROUTES])
def test_simulate_plays_the_transcript(agent, client):
    with gateway(STEPS) as opened:
        assert agent(client, opened.url, opened.script.begin_turn(0, "Fix it.")) == "Fixed."
    assert (opened.script.shortfall(), opened.trial.seen.dialled) == (None, [])
    calls = [call for call in opened.calls() if call.step]
    assert [call.step for call in calls] == ["0", "1", "2"]
    first, last = ([block.digest for block in call.prompt.blocks] for call in (calls[0], calls[-1]))
    assert last[: len(first)] == first
    assert calls[-1].prompt.tokens > 8000


@pytest.mark.parametrize("mode", ["replay", "live"])
@pytest.mark.parametrize(("client", "variable", "header"), ROUTES, ids=[route[0] for route in ROUTES])
def test_a_paid_mode_swaps_the_dummy_for_the_hosts_own_credentials(
    agent, login, mode, client, variable, header
):
    steps, keys = STEPS if mode == "replay" else None, OTHERS_KEYS | ({variable: KEY} if variable else {})
    keys |= PLACES
    with (
        (SocketProvider if client == "websocket" else Cloud)() as cloud,
        gateway(steps, cloud.url, keys=keys, key=DUMMY) as opened,
    ):
        login(cloud)
        prompt = opened.script.begin_turn(0, "Fix it.") if steps else "Fix it."
        assert agent(client, opened.url, prompt) == ("Fixed." if steps else "Done.")
    assert (opened.trial.seen.error, opened.trial.seen.trouble) == (None, None)
    for _, _, headers, _ in cloud.requests:
        assert headers[header[0]] == header[1]
        assert not re.search(f"{DUMMY}|another-hosts-key|x-cacheeval", str(headers))
    calls = opened.calls()
    assert [(call.usage.total, call.usage.read) for call in calls] == [
        (u.total, u.read) for u in cloud.usages
    ]
    assert calls[-1].usage.read > 4000
    assert 0 < opened.budget.spent.usd < 0.3
    assert not re.search(f"{KEY}|{DUMMY}|{AWS_TOKEN}|{AWS_SECRET}", repr(opened.exchanges))


@pytest.mark.parametrize(("client", "variable"), [route[:2] for route in ROUTES])
def test_a_cold_trial_reads_nothing_of_the_one_before(agent, login, client, variable):
    with (SocketProvider if client == "websocket" else Cloud)() as cloud:
        login(cloud)
        for tag in ("111", "222"):
            keys = PLACES | {variable: KEY}
            with gateway(None, cloud.url, keys=keys, isolation=Isolation("nonce", tag)) as opened:
                assert agent(client, opened.url, "Fix it.") == "Done."
    reads = [call.usage.read for call in opened.calls()]
    assert (reads[0], reads[-1] > 4000) == (0, True)


@pytest.mark.parametrize(
    ("client", "variable", "header", "env"),
    [
        ("AnthropicBedrock", "AWS_BEARER_TOKEN_BEDROCK", BEARER, {}),
        ("AnthropicBedrock", None, SIGNED, {"AWS_BEARER_TOKEN_BEDROCK": DUMMY}),
        ("AzureOpenAI", "AZURE_OPENAI_AD_TOKEN", BEARER, {}),
        ("AnthropicBedrockMantle", "AWS_BEARER_TOKEN_BEDROCK", BEARER, {}),
        ("AnthropicBedrockMantle", "ANTHROPIC_AWS_API_KEY", SIGNED, {"ANTHROPIC_AWS_API_KEY": DUMMY}),
        ("BedrockOpenAI", "AWS_BEARER_TOKEN_BEDROCK", BEARER, {"AWS_BEARER_TOKEN_BEDROCK": DUMMY}),
        ("AnthropicAWS", "ANTHROPIC_AWS_API_KEY", BEARER, {}),
        ("AnthropicAWS", "AWS_BEARER_TOKEN_BEDROCK", SIGNED, {"ANTHROPIC_AWS_API_KEY": DUMMY}),
        (
            "genai",
            "GOOGLE_API_KEY",
            ("x-goog-api-key", KEY),
            {"GOOGLE_CLOUD_PROJECT": "", "GOOGLE_CLOUD_LOCATION": ""},
        ),
    ],
)
def test_the_users_kind_of_credential_decides_the_header(agent, client, variable, header, env):
    with Cloud() as cloud, gateway(None, cloud.url, keys=PLACES | {variable: KEY}, key=DUMMY) as opened:
        assert agent(client, opened.url, "Fix it.", **env) == "Done."
    assert cloud.requests[0][2][header[0]] == header[1]
    assert DUMMY not in str(cloud.requests[0][2])
    assert KEY not in repr(opened.exchanges)


@pytest.mark.parametrize(
    ("client", "path", "workspace"),
    [
        ("AnthropicBedrockMantle", "/anthropic/v1/messages", None),
        ("BedrockOpenAI", "/openai/v1/responses", None),
        ("AnthropicAWS", "/v1/messages", "wrkspc_aws"),
        (
            "AnthropicGoogleCloud",
            "/v1/projects/mine/locations/global/workspaces/wrkspc_google/invoke/v1/messages",
            None,
        ),
    ],
)
def test_the_provider_gets_the_clients_own_path_and_workspace(agent, login, client, path, workspace):
    with Cloud() as cloud, gateway(None, cloud.url, keys=PLACES) as opened:
        login(cloud)
        assert agent(client, opened.url, "Fix it.") == "Done."
    arrived = {(path, headers.get("anthropic-workspace-id")) for _, path, headers, _ in cloud.requests}
    assert arrived == {(path, workspace)}


@pytest.mark.parametrize(
    ("client", "service"),
    [
        ("boto3", "bedrock"),
        ("AnthropicBedrock", "bedrock"),
        ("bedrock runtime", "bedrock"),
        ("AnthropicBedrockMantle", "bedrock-mantle"),
        ("BedrockOpenAI", "bedrock-mantle"),
        ("AnthropicAWS", "aws-external-anthropic"),
    ],
)
def test_the_signature_covers_the_request_as_it_was_edited(agent, client, service):
    """Worked out here as AWS does, from what arrived."""
    with Cloud() as cloud, gateway(STEPS, cloud.url, keys={}) as opened:
        agent(client, opened.url, opened.script.begin_turn(0, "Fix it."))
    (_, path, headers, _), body = cloud.requests[0], cloud.bodies[0]
    assert body != opened.exchanges[0].request_body
    pattern = rf"AWS4-HMAC-SHA256 Credential={KEY}/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.fullmatch(pattern, headers["authorization"]).groups()
    assert scope.endswith(f"/eu-west-1/{service}/aws4_request")
    signed = "".join(f"{name}:{headers[name]}\n" for name in names.split(";"))
    request = "\n".join(("POST", quote(path), "", signed, names, hashlib.sha256(body).hexdigest()))
    text = "\n".join(
        ("AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest())
    )
    key = f"AWS4{AWS_SECRET}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    assert (signature, "host" in names) == (key.hex(), True)


def test_a_slow_token_is_fetched_once_off_the_loop_and_is_in_no_measurement(agent, login):
    moments = []

    def meanwhile():
        urllib.request.urlopen(f"{opened.url}/cacheeval/token", b"refresh_token=x", timeout=30).close()
        time.sleep(0.05)
        moments.append(time.time())

    with Cloud(on_token=meanwhile) as cloud, gateway(None, cloud.url, keys={}) as opened:
        login(cloud)
        assert agent("AnthropicVertex", opened.url, "Fix it.") == "Done."
    assert (cloud.tokens, len(opened.exchanges)) == (1, 2)
    assert opened.exchanges[0].started >= moments[0]
    assert opened.trial.waits.held_up_s(time.time()) >= 0.05


def authorise(vendor, path, upstream=None):
    credentials = Credentials(Provider(upstream), PLACES)
    return asyncio.run(credentials.authorise(credentials.host(vendor, path, {}), "POST", path, {}, b"{}"))


BEDROCK = ("bedrock", "/model/m/converse")
VERTEX = ("gemini", "/v1/projects/p/locations/global/publishers/google/models/m:generateContent")


def test_a_refused_refresh_stops_the_run_and_spends_nothing(login):
    with Cloud(on_token=lambda: 400) as cloud, gateway(None, cloud.url, keys={}) as opened:
        login(cloud)
        with pytest.raises(OSError):
            urllib.request.urlopen(opened.url + VERTEX[1], b'{"contents": [{"parts": [{"text": "Hi"}]}]}')
    assert (opened.trial.seen.error.kind, cloud.requests, opened.budget.spent) == ("credentials", [], (0, 0))


@pytest.mark.parametrize(
    ("route", "module", "extra"), [(BEDROCK, "botocore.auth", "aws"), (VERTEX, "google.auth", "vertex")]
)
def test_a_missing_library_names_its_extra(monkeypatch, route, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=re.escape(f"cacheeval[{extra}]")):
        authorise(*route)


@pytest.mark.parametrize(("route", "hint"), [(BEDROCK, "AWS_PROFILE"), (VERTEX, "gcloud auth")])
def test_missing_credentials_are_explained_unless_the_upstream_is_the_users_own(monkeypatch, route, hint):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(InputError, match=hint):
        authorise(*route)
    assert authorise(*route, "http://127.0.0.1:1").headers == {}


def test_the_manuals_login_for_vertex_is_the_one_tested():
    manual = (Path(__file__).parents[2] / "docs/reference/providers.md").read_text()
    example = yaml.safe_load(re.search(r"```yaml\n(versions:.*?)```", manual, re.DOTALL)[1])
    tested = google_login("{gateway}/cacheeval/token", "{key}")
    assert json.loads(example["versions"]["mine"]["files"][GOOGLE_FILE]) == json.loads(tested)


def test_a_run_of_a_boto3_agent_needs_nothing_in_its_suite(tmp_path):
    version = {"command": "{python} {root}/cloud_agent.py {prompt}", "env": {"CLIENT": "boto3"}}
    project = Project(tmp_path, tasks=0, versions={"good": version, "same": version}, thresholds=UNTIMED)
    (tmp_path / "cloud_agent.py").write_text(AGENT.read_text())
    project.add_task("only", [{"run": "ls"}, {"say": "Done."}], check="true")
    static = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with Cloud() as cloud:
        result = project.paid(cloud, "replay", pairs=2, env=static | {"AWS_DEFAULT_REGION": "us-west-2"})
    assert result.figures("new")["success_rate"] == 1, result.output
    assert all("/us-west-2/bedrock/" in headers["authorization"] for _, _, headers, _ in cloud.requests)


@pytest.mark.parametrize(("env", "given"), [({}, "None"), ({"ANTHROPIC_AWS_API_KEY": KEY}, "{key}")])
def test_the_agent_gets_a_dummy_key_for_claude_on_aws_only_if_the_user_has_a_real_one(env, given):
    assert str(gateway_variables(env).get("ANTHROPIC_AWS_API_KEY")) == given
