"""The smallest tool loop on each official SDK and API. Each returns the final text."""

import json

import anthropic
import openai
from google import genai
from google.genai import types

from support.gateway import DUMMY

RULES = "Read the failing step's log before you change any code. " * 700
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
FUNCTION = {"name": "bash", "description": "Runs a command.", "parameters": SCHEMA}


def shell(arguments):
    return f"ran {arguments['command']}\n" + "a line of the log\n" * 600


def messages(url, prompt, stream):
    client = anthropic.Anthropic(base_url=url, api_key=DUMMY)
    history = [{"role": "user", "content": prompt}]
    while True:
        request = {
            "model": "claude-sonnet-5-6",
            "max_tokens": 1000,
            "system": RULES,
            "tools": [{"name": "bash", "input_schema": SCHEMA}],
            "messages": history,
            "cache_control": {"type": "ephemeral"},
        }
        if stream:
            with client.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**request)
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return reply.content[-1].text
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": shell(c.input)} for c in calls]
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def chat(url, prompt, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=DUMMY)
    history = [{"role": "system", "content": RULES}, {"role": "user", "content": prompt}]
    while True:
        request = {
            "model": "gpt-5.5",
            "messages": history,
            "tools": [{"type": "function", "function": FUNCTION}],
        }
        if stream:
            with client.chat.completions.stream(**request) as events:
                completion = events.get_final_completion()
            assert completion.usage is None, "the agent did not ask for usage"
        else:
            completion = client.chat.completions.create(**request)
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content
        history.append(reply)
        for call in reply.tool_calls:
            result = shell(json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses(url, prompt, stream):
    """The server holds the history."""
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=DUMMY)
    request = {"input": [{"role": "developer", "content": RULES}, {"role": "user", "content": prompt}]}
    while True:
        request |= {"model": "gpt-6.2-sol", "tools": [{"type": "function", **FUNCTION}]}
        if stream:
            with client.responses.stream(**request) as events:
                reply = events.get_final_response()
        else:
            reply = client.responses.create(**request)
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return reply.output_text
        results = [
            {"type": "function_call_output", "call_id": c.call_id, "output": shell(json.loads(c.arguments))}
            for c in calls
        ]
        request = {"input": results, "previous_response_id": reply.id}


def generate_content(url, prompt, stream, explicit_cache=False):
    client = genai.Client(api_key=DUMMY, http_options={"base_url": url})
    declared = types.FunctionDeclaration(name="bash", parameters_json_schema=SCHEMA)
    config = {"system_instruction": RULES, "tools": [types.Tool(function_declarations=[declared])]}
    model, history = "gemini-3.8-flash", [types.UserContent(prompt)]
    if explicit_cache:
        config = {"cached_content": client.caches.create(model=model, config=config | {"ttl": "600s"}).name}
    while True:
        request = {"model": model, "contents": history, "config": config}
        models = client.models
        chunks = (
            list(models.generate_content_stream(**request))
            if stream
            else [models.generate_content(**request)]
        )
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        calls = [part.function_call for part in parts if part.function_call]
        if not calls:
            return "".join(part.text or "" for part in parts if not part.thought)
        results = [{"id": c.id, "name": c.name, "response": {"output": shell(c.args)}} for c in calls]
        history += [
            types.ModelContent(parts),
            types.UserContent([types.Part(function_response=r) for r in results]),
        ]


def cached_contents(url, prompt, stream):
    return generate_content(url, prompt, stream, explicit_cache=True)


def interactions(url, prompt, stream):
    """The server holds the history."""
    client = genai.Client(api_key=DUMMY, http_options={"base_url": url})
    request = {"input": prompt}
    while True:
        request |= {
            "model": "gemini-4-neon",
            "system_instruction": RULES,
            "tools": [{"type": "function", **FUNCTION}],
        }
        answer = client.interactions.create(**request, stream=stream)
        if stream:
            events = [event.model_dump() for event in answer]
            name = events[0]["interaction"]["id"]
            deltas = [event["delta"] for event in events if event["event_type"] == "step.delta"]
            steps = [event["step"] for event in events if event["event_type"] == "step.start"]
            arguments = (json.loads(delta["arguments"]) for delta in deltas if "arguments" in delta)
            calls = [
                step | {"arguments": next(arguments)} for step in steps if step["type"] == "function_call"
            ]
            text = "".join(delta.get("text", "") for delta in deltas)
        else:
            name, steps = answer.id, [step.model_dump() for step in answer.steps]
            calls = [step for step in steps if step["type"] == "function_call"]
            text = "".join(
                part["text"] for step in steps if step["type"] == "model_output" for part in step["content"]
            )
        if not calls:
            return text
        results = [
            {
                "type": "function_result",
                "call_id": c["id"],
                "name": c["name"],
                "result": shell(c["arguments"]),
            }
            for c in calls
        ]
        request = {"input": results, "previous_interaction_id": name}


LOOPS = (messages, chat, responses, generate_content, cached_contents, interactions)
