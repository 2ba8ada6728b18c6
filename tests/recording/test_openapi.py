"""What `init` reads from the OpenAPI page of a server that has sessions and several agents."""

import pytest

from cacheeval.recording.openapi import (
    agent_lists,
    agents_in,
    other_id_places,
    requests_in,
    under,
    with_customer_as,
)
from cacheeval.suite.model import Opening, Request

TEXT = {"type": "string"}
SESSION = "/apps/{app_name}/users/{user_id}/sessions/{session_id}"


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def post(schema, *in_path, kind="application/json"):
    parameters = [{"name": name, "in": "path", "required": True} for name in in_path]
    return {
        "post": {
            "parameters": parameters,
            "requestBody": {"content": {kind: {"schema": schema}}},
        }
    }


def test_a_message_of_parts_goes_to_a_listed_agent_in_a_session_that_is_opened_first():
    message = fields(role=TEXT, parts={"type": "array", "items": fields(file=TEXT, text=TEXT)})
    run = fields("userId", "sessionId", appName=TEXT, userId=TEXT, sessionId=TEXT, newMessage=message)
    names = ("app_name", "user_id", "session_id")
    paths = {
        SESSION + "/artifacts": post(fields("filename", filename=TEXT), *names),
        SESSION: post({"type": "object"}, *names),
        "/run_sse": post(run),
        "/run": post(run),
        "/list-apps": {"get": {"summary": "Apps"}},
        "/orders": {"get": {"summary": "Orders"}},
    }
    assert agent_lists({"paths": paths}) == {"app": "/list-apps"}
    body = {"userId": "{vars.customer}", "sessionId": "{session}"}
    body |= {"newMessage": {"role": "user", "parts": [{"text": "{prompt}"}]}}
    opening = Opening("/apps/{vars.app}/users/{vars.customer}/sessions/{session}")
    assert requests_in({"paths": paths}, ["app"]) == [
        Request(path, {"appName": "{vars.app}"} | body, open=opening) for path in ("/run", "/run_sse")
    ]
    assert requests_in({"paths": paths})[0].body == body


def test_a_thread_is_opened_with_its_id_in_the_body():
    turn = fields(input=fields(messages={"type": "array"}))
    paths = {"/threads": post(fields(thread_id=TEXT)), "/threads/{thread_id}/runs": post(turn, "thread_id")}
    opening = Opening("/threads", {"thread_id": "{session}"})
    assert requests_in({"paths": paths}) == [
        Request("/threads/{session}/runs", {"input": {"messages": "{messages}"}}, open=opening)
    ]


@pytest.mark.parametrize(
    "listed",
    [["a", "b"], [{"id": "a", "name": "A"}, {"name": "b"}], {"agents": ["a", "b"]}, {"a": {}, "b": {}}],
)
def test_agents_are_listed_in_several_shapes(listed):
    assert agents_in(listed) == ["a", "b"]


@pytest.mark.parametrize("kind", ["multipart/form-data", "application/x-www-form-urlencoded"])
def test_a_form_goes_to_the_agents_own_route_with_its_optional_customer(kind):
    run = fields("message", message=TEXT, session_id=TEXT, user_id=TEXT, version=TEXT)
    paths = {
        "/eval-runs": post(fields("input", input=TEXT)),
        "/sessions": post(fields(session_id=TEXT)),
        "/teams/{team_id}/runs": post(run, "team_id", kind=kind),
        "/agents/{agent_id}/runs": post(run, "agent_id", kind=kind),
    }
    body = {"message": "{prompt}", "session_id": "{session}", "user_id": "{vars.customer}"}
    first, *_ = requests_in({"paths": paths}, ["agent"])
    assert first == Request("/agents/{vars.agent}/runs", body, {"Content-Type": kind})


def test_a_stream_of_the_chat_is_likelier_than_another_thing_below_it():
    paths = dict.fromkeys(("/v1/chat/vote", "/v1/chat/stream"), post(fields(text=TEXT)))
    assert requests_in({"paths": paths})[0].path == "/v1/chat/stream"


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("/agents/support/runs", "/agents/support/runs?q={prompt}"),
        ("/agents/{agent_id}/runs", "/agents/{vars.agent}/runs?q={prompt}"),
        ("/agents/{vars.bot}/runs", "/agents/{vars.bot}/runs?q={prompt}"),
        ("/teams/support/runs", None),
        ("/agents/support", None),
    ],
)
def test_a_given_path_may_fill_a_routes_parameters(given, path):
    assert under(Request("/agents/{vars.agent}/runs?q={prompt}"), given) == (path and Request(path))


@pytest.mark.parametrize(
    ("reply", "place", "others"),
    [
        ({}, "$.id", ["$.chat_id", "$.chatId"]),
        (fields(id=TEXT, chat=TEXT, chatId=TEXT), "$.chatId", []),
    ],
)
def test_a_service_that_makes_its_own_sessions_is_asked_for_one(reply, place, others):
    header = {"name": "X-Employee-Id", "in": "header", "required": True}
    opening = {
        "parameters": [header],
        "responses": {"201": {"content": {"application/json": {"schema": reply}}}},
    }
    turn = post(fields(text=TEXT), "chat_id")
    turn["post"]["parameters"].append(header)
    [request] = requests_in({"paths": {"/chats": {"post": opening}, "/chats/{chat_id}/messages": turn}})
    assert (request.open, request.session, other_id_places(request)) == (Opening("/chats"), place, others)
    assert request.headers == {"X-Employee-Id": "{vars.employee_id}"}
    assert with_customer_as(request, "employee_id").headers == {"X-Employee-Id": "{vars.customer}"}


def test_a_login_opens_no_conversation():
    login = post(fields("email", "password", email=TEXT, password=TEXT))
    paths = {"/sessions": login, "/chat": post(fields(text=TEXT, session_id=TEXT))}
    assert requests_in({"paths": paths}) == [
        Request("/chat", {"text": "{prompt}", "session_id": "{session}"})
    ]
