"""Where a request goes and with which key, and what the cap must cover. Nothing here leaves loopback."""

import asyncio
import http.client
import json

import anthropic
import openai
import openai.providers
import pytest

from cacheeval.cache.rules import RuleBook
from cacheeval.core.errors import InputError
from cacheeval.dialects import DIALECTS, Held, provider_of
from cacheeval.fixture import LocalGateway
from cacheeval.gateway.http.storable import storable_url
from cacheeval.gateway.upstream.budget import Amount
from cacheeval.gateway.upstream.cold import Isolation
from cacheeval.gateway.upstream.credentials import Credentials
from cacheeval.gateway.upstream.hosts import MARK_HEADER, find_host
from cacheeval.processes.environment import GATEWAY, without_provider_keys
from cacheeval.suite.model import Provider
from support import provider as stand_in
from support.gateway import gateway
from support.provider import KEY

CHAT = "/v1/chat/completions"
HELLO = {"model": "gpt-5.5", "max_tokens": 1000, "messages": [{"role": "user", "content": "Hello"}]}
ENVIRON = {
    "AWS_REGION": "us-east-1",
    "AZURE_OPENAI_ENDPOINT": "https://mine.openai.azure.com/",
    "ANTHROPIC_FOUNDRY_RESOURCE": "mine",
}


def vertex(location):
    return f"/v1/projects/p/locations/{location}/publishers/anthropic/models/m:rawPredict"


def send(opened, body, path=CHAT):
    connection = http.client.HTTPConnection(opened.url.removeprefix("http://"), timeout=60)
    connection.request("POST", path, json.dumps(body), {"authorization": "Bearer dummy"})
    response = connection.getresponse()
    response.read()
    return response.status


@pytest.mark.parametrize(
    ("provider", "vendor", "path", "origin", "variable"),
    [
        ({}, "anthropic", "/v1/messages", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
        ({}, "openai", CHAT, "https://api.openai.com", "OPENAI_API_KEY"),
        (
            {},
            "gemini",
            "/v1/models/m:generateContent",
            "https://generativelanguage.googleapis.com",
            "GOOGLE_API_KEY",
        ),
        (
            {},
            "bedrock",
            "/model/m/converse",
            "https://bedrock-runtime.us-east-1.amazonaws.com",
            "AWS_BEARER_TOKEN_BEDROCK",
        ),
        ({}, "openai", "/openai/v1/responses", "https://mine.openai.azure.com", "AZURE_OPENAI_API_KEY"),
        ({"host": "azure"}, "openai", CHAT, "https://mine.openai.azure.com/openai", "AZURE_OPENAI_API_KEY"),
        (
            {},
            "anthropic",
            "/anthropic/v1/messages",
            "https://mine.services.ai.azure.com",
            "ANTHROPIC_FOUNDRY_API_KEY",
        ),
        ({}, "anthropic", vertex("us-east5"), "https://us-east5-aiplatform.googleapis.com", "GOOGLE_API_KEY"),
        ({}, "anthropic", vertex("eu"), "https://aiplatform.eu.rep.googleapis.com", "GOOGLE_API_KEY"),
        ({}, "anthropic", vertex("global"), "https://aiplatform.googleapis.com", "GOOGLE_API_KEY"),
        ({"host": "openrouter"}, "openai", CHAT, "https://openrouter.ai/api", "OPENROUTER_API_KEY"),
        (
            {"upstream": "https://openrouter.ai/api"},
            "openai",
            f"/api{CHAT}",
            "https://openrouter.ai",
            "OPENROUTER_API_KEY",
        ),
        (
            {"upstream": "https://api.groq.com"},
            "openai",
            f"/openai{CHAT}",
            "https://api.groq.com",
            "GROQ_API_KEY",
        ),
        ({"upstream": "https://api.x.ai"}, "openai", CHAT, "https://api.x.ai", "XAI_API_KEY"),
        ({"upstream": "http://gpu", "host": "vllm"}, "openai", CHAT, "http://gpu", "VLLM_API_KEY"),
        ({"upstream": "http://gpu", "host": "sglang"}, "openai", CHAT, "http://gpu", "SGLANG_API_KEY"),
        (
            {"upstream": "http://p", "host": "litellm"},
            "anthropic",
            "/v1/messages",
            "http://p",
            "LITELLM_PROXY_API_KEY",
        ),
    ],
)
def test_each_host_has_its_own_address_and_key(provider, vendor, path, origin, variable):
    host = find_host(Provider(**provider), ENVIRON, vendor, path, {})
    assert (host.origin, host.key_variables[0]) == (origin, variable)


def test_the_region_in_the_agents_signature_wins_but_only_a_region_becomes_an_address():
    def origin(region):
        signed = {"authorization": f"AWS4-HMAC-SHA256 Credential=k/20270102/{region}/bedrock/aws4_request"}
        return find_host(Provider(), ENVIRON, "bedrock", "/model/m/converse", signed).origin

    assert origin("us-gov-west-1") == "https://bedrock-runtime.us-gov-west-1.amazonaws.com"
    assert origin("s3") == "https://bedrock-runtime.us-east-1.amazonaws.com"
    with pytest.raises(InputError, match="address of vertex"):
        find_host(Provider(), {}, "anthropic", vertex("elsewhere.example?"), {})
    with pytest.raises(InputError, match="set AWS_REGION"):
        find_host(Provider(), {}, "bedrock", "/model/m/converse", {})


MANTLE, ON_AWS, ON_GOOGLE = "bedrock-mantle", "aws-external-anthropic", "claude.googleapis.com"
WORKSPACE = {"ANTHROPIC_GOOGLE_CLOUD_PROJECT": "p", "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID": "w"}
BEDROCK_KEY, AWS_KEY = ("AWS_BEARER_TOKEN_BEDROCK",), ("ANTHROPIC_AWS_API_KEY",)
ON_AWS_URL = "https://aws-external-anthropic.eu-west-1.api.aws"
MANTLE_URL = "https://bedrock-mantle.eu-west-1.api.aws"


@pytest.mark.parametrize(
    ("variable", "make", "service", "keys", "priced_as"),
    [
        (
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
            lambda: anthropic.AnthropicBedrockMantle(api_key="k"),
            MANTLE,
            BEDROCK_KEY,
            "aws",
        ),
        ("AWS_BEDROCK_BASE_URL", lambda: openai.BedrockOpenAI(api_key="k"), MANTLE, BEDROCK_KEY, "aws"),
        (
            "AWS_BEDROCK_BASE_URL",
            lambda: openai.OpenAI(provider=openai.providers.bedrock(endpoint="runtime", api_key="k")),
            "bedrock",
            BEDROCK_KEY,
            "aws",
        ),
        (
            "ANTHROPIC_AWS_BASE_URL",
            lambda: anthropic.AnthropicAWS(api_key="k", workspace_id="w"),
            ON_AWS,
            AWS_KEY,
            "anthropic",
        ),
        ("ANTHROPIC_GOOGLE_CLOUD_BASE_URL", anthropic.AnthropicGoogleCloud, "", (), "anthropic"),
    ],
)
def test_a_marked_client_goes_where_its_sdk_would(monkeypatch, variable, make, service, keys, priced_as):
    """The clients are only made, and send nothing."""
    monkeypatch.setattr("os.environ", environ := ENVIRON | WORKSPACE)
    _, mark, *rest = GATEWAY[variable].split("/")
    path = "/".join(["", *rest, ""])
    headers = {MARK_HEADER: mark, "authorization": f"Credential=k/20270102/us-east-1/{service}/aws4_request"}
    host = find_host(Provider(), environ, "openai" if "openai" in rest else "anthropic", path, headers)
    with make() as sdk:
        assert host.origin + path == str(sdk.base_url).rstrip("/") + "/"
    assert (host.key_variables, provider_of(host.origin)) == (keys, priced_as)


@pytest.mark.parametrize(
    ("provider", "mark", "name", "origin"),
    [
        ({}, "elsewhere.example", "foundry", "https://mine.services.ai.azure.com"),
        ({"host": "bedrock"}, MANTLE, MANTLE, "https://bedrock-mantle.us-east-1.api.aws"),
        ({"upstream": f"{MANTLE_URL}/anthropic"}, MANTLE, MANTLE, MANTLE_URL),
        ({"upstream": MANTLE_URL}, ON_AWS, MANTLE, MANTLE_URL),
        ({"upstream": ON_AWS_URL}, "", ON_AWS, ON_AWS_URL),
        ({"upstream": ON_AWS_URL, "host": "bedrock"}, MANTLE, ON_AWS, ON_AWS_URL),
        ({"upstream": f"https://{ON_GOOGLE}/v1/mine"}, "", ON_GOOGLE, None),
        ({"upstream": "https://bedrock-runtime.eu-west-1.amazonaws.com"}, MANTLE, "bedrock", None),
        ({"upstream": "https://api.anthropic.com"}, ON_AWS, "anthropic", None),
        ({"upstream": "http://p", "host": "litellm"}, ON_GOOGLE, "litellm", None),
    ],
)
def test_what_the_user_states_decides_whose_key_is_sent(provider, mark, name, origin):
    path, headers = "/anthropic/v1/messages", {MARK_HEADER: mark}
    host = find_host(Provider(**provider), ENVIRON, "anthropic", path, headers)
    assert (host.name, host.origin) == (name, origin or provider["upstream"])


@pytest.mark.parametrize(
    ("mark", "hint"), [(MANTLE, "AWS_REGION"), (ON_AWS, "AWS_REGION"), (ON_GOOGLE, "CLOUD_WORKSPACE_ID")]
)
def test_a_marked_host_with_no_address_names_the_variable_to_set(mark, hint):
    with pytest.raises(InputError, match=hint):
        find_host(Provider(), {}, "anthropic", "/v1/messages", {MARK_HEADER: mark})


@pytest.mark.parametrize("base", ["aiplatform.googleapis.com", MANTLE, ON_AWS, ON_GOOGLE])
def test_what_follows_a_base_url_never_becomes_part_of_the_host(base):
    with stand_in.Provider() as provider, stand_in.Provider() as other, gateway(None, provider.url) as opened:
        connection = http.client.HTTPConnection(opened.url.removeprefix("http://"), timeout=60)
        path = f"/{base}@{other.url.removeprefix('http://')}{CHAT}"
        connection.request("POST", path, json.dumps(HELLO), {"x-api-key": "dummy"})
        connection.getresponse().read()
    assert (len(provider.requests), other.requests) == (1, [])


def test_the_keys_of_the_aws_clients_are_withheld(monkeypatch):
    assert without_provider_keys(dict.fromkeys((*BEDROCK_KEY, *AWS_KEY), KEY) | WORKSPACE) == WORKSPACE
    monkeypatch.setenv(*BEDROCK_KEY, KEY)
    local = LocalGateway()
    local.close()
    assert local.variables()[BEDROCK_KEY[0]] == local.variables()["OPENAI_API_KEY"]


def test_a_hosted_provider_without_its_own_key_is_not_sent_another():
    credentials = Credentials(Provider("https://api.deepseek.com"), {"OPENAI_API_KEY": "for-openai"})
    with pytest.raises(InputError, match="set DEEPSEEK_API_KEY"):
        asyncio.run(credentials.authorise(credentials.host("openai", CHAT, {}), "POST", CHAT, {}, b""))


@pytest.mark.parametrize("host", ["litellm", "openrouter", "azure"])
def test_a_proxy_leaves_each_model_its_own_cache_rules(host):
    assert RuleBook(host=host).find("claude-sonnet-5-6") == RuleBook().find("claude-sonnet-5-6")


def test_only_harmless_parameters_are_stored():
    assert storable_url("/m?key=a&alt=sse&api-key=b&X-Amz-Signature=c") == "/m?alt=sse"


@pytest.mark.parametrize(
    ("method", "dialect", "own", "sent"),
    [
        ("cache_salt", "openai-chat", {}, {"cache_salt": "cacheeval-7"}),
        ("cache_salt", "openai-chat", {"cache_salt": "mine"}, {"cache_salt": "cacheeval-7mine"}),
        ("user_id", "anthropic", {}, {"metadata": {"user_id": "cacheeval-7"}}),
    ],
)
def test_a_salt_builds_on_the_agents_own(method, dialect, own, sent):
    body = json.dumps(HELLO | own).encode()
    edited = DIALECTS[dialect].rewrite(
        CHAT, body, Held(), Isolation(method, "7").edits(DIALECTS[dialect], body)
    )[1]
    assert json.loads(edited) == HELLO | sent


def test_proxies_are_asked_not_to_answer_from_their_store():
    keys = {"OPENROUTER_API_KEY": KEY, "LITELLM_PROXY_API_KEY": KEY}
    with stand_in.Provider() as provider:
        for host in ("openrouter", "litellm"):
            with gateway(None, provider.url, host=host, keys=keys) as opened:
                assert send(opened, HELLO) == 200
    assert provider.requests[0][2]["x-openrouter-cache"] == "false"
    assert provider.requests[1][3]["cache"] == {"no-cache": True}


@pytest.mark.parametrize("header", [("x-openrouter-cache-status", "HIT"), ("x-litellm-cache-key", "6b86d8")])
def test_a_stored_response_is_no_call_and_spoils_its_trial(monkeypatch, header):
    end = stand_in._Handler.end_headers
    monkeypatch.setattr(stand_in._Handler, "end_headers", lambda self: (self.send_header(*header), end(self)))
    with stand_in.Provider() as provider, gateway(None, provider.url) as opened:
        assert send(opened, HELLO) == send(opened, HELLO) == 200
    assert (opened.calls(), opened.trial.seen.trouble.kind) == ([], "stored_response")
    assert ("cache" in provider.requests[1][3]) == ("litellm" in header[0])


GEMINI = "/v1/models/gemini-3.1-pro-preview:generateContent"
CONTENTS = {"contents": [{"parts": [{"text": "Hello"}]}]}
RESPONSE = {"model": "gpt-5.5", "input": "Hello", "max_output_tokens": 1000}


@pytest.mark.parametrize(
    ("fits", "path", "too_dear"),
    [
        ((HELLO, CHAT), CHAT, HELLO | {"n": 40}),
        ((HELLO, CHAT), CHAT, HELLO | {"best_of": 40}),
        (
            (CONTENTS | {"generationConfig": {"maxOutputTokens": 5000}}, GEMINI),
            GEMINI,
            CONTENTS | {"generationConfig": {"maxOutputTokens": 5000, "candidateCount": 16}},
        ),
        ((RESPONSE, "/v1/responses"), "/v1/responses", RESPONSE | {"previous_response_id": "resp_unseen"}),
        (
            ({"model": "gpt-5.5", "input": "Hi"}, "/v1/responses"),
            "/v1/responses/compact",
            {"model": "gpt-5.5", "input": "Hi"},
        ),
    ],
    ids=["n", "best_of", "candidateCount", "unseen history", "no limit possible"],
)
def test_the_cap_covers_all_that_a_call_could_be_billed_for(fits, path, too_dear):
    with stand_in.Provider() as provider, gateway(None, provider.url, cap=Amount(0.6, 0)) as opened:
        assert send(opened, *fits) == 200
        with pytest.raises(ConnectionError):
            send(opened, too_dear, path)
    assert (len(provider.requests), opened.trial.seen.error.kind) == (1, "budget")
    assert opened.budget.spent.usd < 0.01


def test_a_deployment_is_capped_in_dollars_once_its_model_is_known():
    class Azure(stand_in.Provider):
        def answer(self, method, path, headers, body):
            return super().answer(method, CHAT, headers, body.replace(b"prod", b"gpt-5.5"))

    with Azure() as provider, gateway(None, provider.url, keys={"AZURE_OPENAI_API_KEY": KEY}) as opened:
        assert send(opened, HELLO | {"model": "prod"}, "/openai/deployments/prod/chat/completions") == 200
    assert (opened.budget.spent.usd > 0, opened.budget.spent.unpriced_tokens) == (True, 0)


@pytest.mark.parametrize("path", ["/v1/batches#/v1/messages/count_tokens", "/v1/%2E%2E/v1/messages"])
def test_a_path_that_only_ends_like_a_free_one_is_not_forwarded(path):
    with stand_in.Provider() as provider, gateway(None, provider.url) as opened:
        assert send(opened, HELLO, path) == 404
    assert provider.requests == []


@pytest.mark.parametrize(
    ("vendor", "variable", "value"),
    [
        ("openai", "AZURE_OPENAI_ENDPOINT", "https://.openai.azure.com"),
        ("openai", "AZURE_OPENAI_ENDPOINT", "https://${NAME}.openai.azure.com"),
        ("anthropic", "ANTHROPIC_FOUNDRY_BASE_URL", "mine.services.ai.azure.com"),
        ("anthropic", "ANTHROPIC_FOUNDRY_RESOURCE", "mine.example/"),
    ],
)
def test_an_address_from_a_variable_is_checked_like_any_other(vendor, variable, value):
    with pytest.raises(InputError, match=variable):
        find_host(Provider(), {variable: value}, vendor, f"/{vendor}/v1/x", {})
