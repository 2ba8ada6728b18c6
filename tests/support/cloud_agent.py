"""An agent for each cloud's own client, which finds the gateway and its dummies in the environment.

`cloud_agent.py PROMPT` is the agent that $CLIENT names. With no argument it does a job for each line of
standard input, so that many tests share one import of the SDKs.
"""

import json
import os
import sys

RULES = "Read the failing step's log before you change any code. " * 700
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
FUNCTION = {"name": "bash", "description": "Runs a command.", "parameters": SCHEMA}
ON_BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
ON_MANTLE = "anthropic.claude-sonnet-5-6"


def shell(arguments):
    return f"ran {arguments['command']}\n" + "a line of the log\n" * 300


def claude(kind, model, prompt, threads=False):
    import anthropic

    client, history = getattr(anthropic, kind)(), [{"role": "user", "content": prompt}]
    request = {
        "system": [{"type": "text", "text": RULES, "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "bash", "input_schema": SCHEMA}],
    }
    request |= {"thread": {"type": "create"}} if threads else {}
    while True:
        api = client.beta.messages if threads else client.messages
        with api.stream(model=model, max_tokens=1000, messages=history, **request) as events:
            reply = events.get_final_message()
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return reply.content[-1].text
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": shell(c.input)} for c in calls]
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
        if threads:
            history, request = history[-1:], {"thread": {"type": "continue", "previous_message_id": reply.id}}


def converse(prompt):
    import boto3

    client, history = (
        boto3.Session().client("bedrock-runtime"),
        [{"role": "user", "content": [{"text": prompt}]}],
    )
    while True:
        reply = client.converse(
            modelId=ON_BEDROCK,
            system=[{"text": RULES}, {"cachePoint": {"type": "default"}}],
            toolConfig={"tools": [{"toolSpec": {"name": "bash", "inputSchema": {"json": SCHEMA}}}]},
            inferenceConfig={"maxTokens": 1000},
            messages=history,
        )["output"]["message"]
        calls = [part["toolUse"] for part in reply["content"] if "toolUse" in part]
        if not calls:
            return reply["content"][-1]["text"]
        results = [{"toolUseId": c["toolUseId"], "content": [{"text": shell(c["input"])}]} for c in calls]
        history += [reply, {"role": "user", "content": [{"toolResult": result} for result in results]}]


def chat(kind, prompt, model="gpt-5.5", **bedrock):
    import openai
    import openai.providers

    options = {"provider": openai.providers.bedrock(**bedrock)} if bedrock else {}
    client = getattr(openai, kind)(**options)
    history = [{"role": "system", "content": RULES}, {"role": "user", "content": prompt}]
    while True:
        tools = [{"type": "function", "function": FUNCTION}]
        reply = client.chat.completions.create(model=model, messages=history, tools=tools).choices[0].message
        if not reply.tool_calls:
            return reply.content
        history.append(reply)
        for call in reply.tool_calls:
            result = shell(json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})


RESPONSES = {"model": "gpt-6.2-sol", "tools": [{"type": "function", **FUNCTION}]}


def respond(ask, prompt):
    """`ask` sends new items to a server that holds the rest."""
    items = [{"role": "user", "content": prompt}]
    while True:
        reply = ask(items)
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return reply.output_text
        items = [
            {"type": "function_call_output", "call_id": c.call_id, "output": shell(json.loads(c.arguments))}
            for c in calls
        ]


def conversation(prompt):
    import openai

    client = openai.OpenAI()
    name = client.conversations.create(items=[{"role": "developer", "content": RULES}]).id
    return respond(lambda items: client.responses.create(conversation=name, input=items, **RESPONSES), prompt)


def responses_on_bedrock(prompt):
    import openai

    client, chain = openai.BedrockOpenAI(), {}
    request = RESPONSES | {"model": "openai.gpt-5.5", "instructions": RULES}

    def ask(items):
        reply = client.responses.create(input=items, **request, **chain)
        chain["previous_response_id"] = reply.id
        return reply

    return respond(ask, prompt)


def websocket(prompt):
    import openai

    with openai.OpenAI().responses.connect() as connection:
        chain = {}

        def ask(items, **more):
            connection.send(
                {"type": "response.create", "input": items, "store": False, **RESPONSES, **chain, **more}
            )
            while (event := connection.recv()).type != "response.completed":
                assert event.type != "error", event
            chain["previous_response_id"] = event.response.id
            return event.response

        assert ask([{"role": "developer", "content": RULES}], generate=False).output == []
        return respond(ask, prompt)


def gemini_on_vertex(prompt):
    from google import genai
    from google.genai import types

    client, history = genai.Client(vertexai=True), [types.UserContent(prompt)]
    declared = types.FunctionDeclaration(name="bash", parameters_json_schema=SCHEMA)
    config = {"system_instruction": RULES, "tools": [types.Tool(function_declarations=[declared])]}
    while True:
        reply = client.models.generate_content(model="gemini-3.8-flash", contents=history, config=config)
        if not reply.function_calls:
            return reply.text
        results = [
            {"id": c.id, "name": c.name, "response": {"output": shell(c.args)}} for c in reply.function_calls
        ]
        history += [
            reply.candidates[0].content,
            types.UserContent([types.Part(function_response=r) for r in results]),
        ]


CLIENTS = {
    "AnthropicBedrock": lambda prompt: claude("AnthropicBedrock", ON_BEDROCK, prompt),
    "AnthropicVertex": lambda prompt: claude("AnthropicVertex", "claude-sonnet-4-5@20250929", prompt),
    "AnthropicFoundry": lambda prompt: claude("AnthropicFoundry", "claude-sonnet-4-5", prompt),
    "AnthropicBedrockMantle": lambda prompt: claude("AnthropicBedrockMantle", ON_MANTLE, prompt),
    "AnthropicAWS": lambda prompt: claude("AnthropicAWS", "claude-sonnet-4-5", prompt),
    "AnthropicGoogleCloud": lambda prompt: claude("AnthropicGoogleCloud", "claude-sonnet-4-5", prompt),
    "BedrockOpenAI": responses_on_bedrock,
    "bedrock runtime": lambda prompt: chat("OpenAI", prompt, "openai.gpt-5.5", endpoint="runtime"),
    "thread": lambda prompt: claude("Anthropic", "claude-sonnet-5-6", prompt, threads=True),
    "boto3": converse,
    "AzureOpenAI": lambda prompt: chat("AzureOpenAI", prompt),
    "OpenAI": lambda prompt: chat("OpenAI", prompt),
    "conversation": conversation,
    "websocket": websocket,
    "genai": gemini_on_vertex,
}

if __name__ == "__main__":
    if sys.argv[1:]:
        print(CLIENTS[os.environ["CLIENT"]](sys.argv[1]))
        sys.exit()
    for line in sys.stdin:
        job = json.loads(line)
        os.environ.clear()
        os.environ.update(job["env"])
        try:
            result = CLIENTS[job["client"]](job["prompt"])
        except Exception as error:
            result = repr(error)
        print(json.dumps(result), flush=True)
