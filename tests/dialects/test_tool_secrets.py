"""Credentials that the SDKs let a request carry for the provider's tools."""

import json

import pytest

from cacheeval.dialects import redact_body
from support.dialects import encoded

MCP = {"type": "mcp", "authorization": "SECRET", "headers": {"x-key": "SECRET"}}
POLICY = {"type": "allowlist", "domain_secrets": [{"domain": "a.example", "name": "K", "value": "SECRET"}]}
RETRIEVAL = {"type": "retrieval", "exa_ai_search_config": {"api_key": "SECRET"}}
AUTH = {"oauth_config": {"access_token": "SECRET"}, "oidcConfig": {"idToken": "SECRET"}}


@pytest.mark.parametrize(
    "fields",
    [
        {"input": [{"type": "configuration_update", "tools": {"add": [{"definition": MCP}]}}]},
        {"items": [{"type": "additional_tools", "tools": [MCP]}]},
        {"tools": [{"type": "shell", "environment": {"type": "container_auto", "network_policy": POLICY}}]},
        {"tools": [{"type": "code_interpreter", "container": {"network_policy": POLICY}}]},
        {"tools": [{"mcpServers": [{"streamable_http_transport": {"headers": {"x-key": "SECRET"}}}]}]},
        {"tools": [{"parallelAiSearch": {"api_key": "SECRET"}}, {"exaAiSearch": {"apiKey": "SECRET"}}]},
        {"tools": [{"googleMaps": {"authConfig": {"apiKeyConfig": {"apiKeyString": "SECRET"}}}}]},
        {"tools": [{"retrieval": {"externalApi": {"authConfig": AUTH}}}]},
        {"tools": [RETRIEVAL]},
        {"generateContentRequest": {"tools": [{"exaAiSearch": {"apiKey": "SECRET"}}]}},
        {"input": [{"type": "system_input", "added_tools": [MCP], "removed_tools": [RETRIEVAL]}]},
        {"environment": {"network": {"allowlist": [{"domain": "a", "transform": [{"x-key": "SECRET"}]}]}}},
        {"environment": {"env": {"A": "SECRET", "B": {"value": "SECRET"}}}},
    ],
)
def test_a_tools_credentials_are_not_stored(fields):
    stored = redact_body(encoded(fields))
    assert b"SECRET" not in stored and json.loads(stored).keys() == fields.keys()


def test_the_same_words_in_schemas_and_calls_stay():
    words = {"api_key": "x", "env": {"A": "b"}, "headers": {"A": "b"}, "transform": "upper"}
    schema = {"properties": words}
    tools = [
        {"name": "mcp_get", "input_schema": schema, "input_examples": [words]},
        {"function": {"name": "f", "parameters": schema}},
        {"functionDeclarations": [{"name": "f", "response": schema}]},
    ]
    body = encoded({"tools": tools, "input": [{"type": "function_call", "arguments": words}]})
    assert redact_body(body) is body
