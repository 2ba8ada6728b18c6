"""`cacheeval record` as a user meets it, and the replay of what it wrote."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from cacheeval.core.exchange import Reply, ToolCall
from cacheeval.core.transcript import Invoke, Parallel, Say, User
from cacheeval.suite.load import load_task
from support.gateway import gateway
from support.project import cacheeval
from support.provider import KEY, Provider
from support.recording import BOT, bot_repository, support_model

REFUND = "Order A-7 never came. Refund it and mail me."
FIXED_RESULTS = Path(__file__).parents[2] / "examples/fixed-results"
NO_SANDBOX = {"CACHEEVAL_SANDBOX": "off"}


@pytest.fixture
def provider():
    with Provider(model=support_model) as provider:
        yield provider


@pytest.fixture
def repo(tmp_path):
    return bot_repository(tmp_path)


def record(repo, provider, *prompts, command=(*BOT, "{prompt}"), options=(), env=None):
    said = [word for prompt in prompts for word in ("--prompt", prompt)]
    named = ("--suite", "shop", "--task", "one", "--upstream", provider.url)
    allowed = () if env else ("--unconfined",)
    return cacheeval(repo, "record", *named, *said, *options, *allowed, "--", *command, env=env)


def task_file(repo):
    return repo / "suites/shop/tasks/one/task.yaml"


def assert_replays(repo, *apis):
    """The version that was recorded, and the same bot on each of these APIs, keep to the transcript."""
    settings = repo / "suites/shop/suite.yaml"
    suite = yaml.safe_load(settings.read_text())
    suite["versions"] |= {api: {"like": "agent", "env": {"API": api}} for api in apis}
    suite["thresholds"] = dict.fromkeys(("token_hit_rate", "lost_reuse", "cost_per_success_usd"), "off")
    settings.write_text(yaml.safe_dump(suite))
    result = cacheeval(repo, "run", "--old", apis[0] if apis[1:] else "agent", "--new", ("agent", *apis)[-1])
    assert [trial["failure"] for trial in result.report["trials"]] == [""] * 4, result.output
    return result


def test_an_agent_that_retells_its_calls_as_words_is_recorded_and_replayed(repo):
    def model(prompt, number):
        calls = [("lookup_order", {"id": "A-7"}), ("next_in_queue", {"desk": "returns"})]
        due = calls[sum(block.role == "assistant" for block in prompt.blocks) :][:1]
        return Reply(f"r{number}", "Soon." * (not due), tuple(ToolCall(f"call_{number:08}", *c) for c in due))

    with Provider(model=model) as provider:
        result = record(repo, provider, REFUND, command=("env", "API=retold", *BOT, "{prompt}"))

    assert result.status == 0, result.output
    lookup, queue, last = load_task(task_file(repo)).steps
    assert (lookup.name, queue.name, last) == ("lookup_order", "next_in_queue", Say("Soon."))
    assert "first comes Ada" in queue.result
    assert_replays(repo)
    task_file(repo).write_text(re.sub(r"expect: .*", "expect: never said", task_file(repo).read_text()))
    assert (
        "lacks the text that the transcript expects"
        in cacheeval(repo, "run", "--old", "agent").report["reason"]
    )


def test_parallel_calls_a_sub_agent_and_a_side_call_replay_in_other_dialects(repo, provider):
    result = record(repo, provider, "Settle both.", command=(*BOT, "--title", "{prompt}"))

    assert result.status == 0, result.output
    assert "runs the agent's tools for real" in result.output and "holds prompt text" in result.output
    assert "and 1 side call." in result.output
    both, closing = load_task(task_file(repo)).steps
    assert isinstance(both, Parallel) and closing == Say("Both are settled.")
    assert [action.expect for action in both.actions] == [
        ("lost in transit",),
        ("The policy allows a refund.",),
    ]
    assert [type(step) for step in both.actions[1].steps] == [Invoke, Say]
    assert "CI run" not in task_file(repo).read_text()
    assert "agent: python -S {root}/bot.py --title {prompt}" in (repo / "suites/shop/suite.yaml").read_text()
    replayed = assert_replays(repo, "chat", "gemini")
    assert [call["step"] for call in replayed.report["trials"][0]["calls"]] == [
        "",
        "0",
        "0.1.0",
        "0.1.1",
        "1",
    ]


def test_all_records_what_is_missing_or_stale_and_a_new_task_is_checked_before_that(repo, provider):
    suite = repo / "suites/shop"
    tasks = {
        "new": "prompt: Thanks!",
        "stale": f"prompt: {REFUND}\nsteps: [call: {{name: f, arguments: {{q: 1}}}}]\ntools: {{f: [q]}}",
        "renamed": "prompt: Hi.\nsteps: [call: {name: find, arguments: {id: A-7}}]\ntools: {find: [id]}",
    }
    for name, text in tasks.items():
        (suite / "tasks" / name).mkdir(parents=True)
        (suite / "tasks" / name / "task.yaml").write_text(text)
    (suite / "suite.yaml").write_text(
        "new: agent\nversions:\n  agent: python -S {root}/bot.py {prompt}\n"
        "env: {PLAN: '{vars.plan}'}\nvars: {plan: gold}"
    )

    checked = cacheeval(
        repo, "run", "--old", "agent", "--new", "sh -c 'python -S {root}/bot.py Hi; exit 3'", "--task", "new"
    )
    assert {trial["failure"] for trial in checked.report["trials"]} == {""}, checked.output

    result = cacheeval(repo, "record", "--all", "--unconfined", "--upstream", provider.url)
    assert (result.status, "Recorded 2 of 2 tasks" in result.output) == (0, True), result.output
    assert load_task(suite / "tasks/new/task.yaml").steps == (Say("You are welcome."),)
    assert load_task(suite / "tasks/new/task.yaml").vars == {}  # Or it would not follow the suite's.
    assert [result.output.count(said) for said in ("tasks/new", "new has", "replaced")] == [1, 0, 1]
    assert load_task(suite / "tasks/stale/task.yaml").steps[0].name == "lookup_order"
    assert (suite / "tasks/renamed/task.yaml").read_text() == tasks["renamed"]
    assert {body["messages"][0]["content"] for *_, body in provider.requests} == {"Thanks!", REFUND}


def test_later_prompts_go_through_the_resume_command(repo, provider):
    resume = ("--resume", "python -S bot.py --resume {prompt}")
    result = record(repo, provider, REFUND, "Thanks!", options=resume)

    assert result.status == 0, result.output
    assert load_task(task_file(repo)).steps[3:] == (User("Thanks!"), Say("You are welcome."))
    assert_replays(repo)


@pytest.mark.parametrize("flags", [(), ("--forget",)])
def test_turns_inside_one_process_replay(repo, provider, flags):
    result = record(repo, provider, "Thanks for your time.", REFUND, "Thanks!", command=(*BOT, *flags))

    assert result.status == 0, result.output
    turns = [step for step in load_task(task_file(repo)).steps if isinstance(step, User)]
    assert turns == [User(REFUND, "self"), User("Thanks!", "self")]
    replayed = assert_replays(repo, "chat")
    assert [call["step"] for call in replayed.report["trials"][0]["calls"]] == ["0", "2", "3", "4", "6"]


def test_the_documented_python_lines_send_mail_once_in_record_and_never_in_run(repo, provider):
    source = (repo / "bot.py").read_text()
    (repo / "bot.py").write_text(
        source.replace("def use(", (FIXED_RESULTS / "tool_result.py").read_text() + "def use(")
    )
    (repo / "suites/shop/outbox").mkdir(parents=True)
    mailbox = repo / "suites/shop/outbox/log"
    settings = f"# Mine.\nenv: {{MAILBOX: {mailbox}}}\nsandbox: {{write: [outbox]}}"
    (repo / "suites/shop/suite.yaml").write_text(settings)

    assert (result := record(repo, provider, "Where am I in the queue?")).status == 0, result.output
    really_ran = ["next_in_queue"] * 3 + ["send_mail"]
    assert mailbox.read_text().split() == really_ran
    assert (repo / "suites/shop/suite.yaml").read_text().startswith(settings)
    first, twice, *_ = load_task(task_file(repo)).steps
    assert [call.expect for call in (first, *twice.actions)] == [
        ("first comes Ada",),
        ("then comes Grace",),
        ("then comes Edsger",),
    ]

    assert_replays(repo)
    assert mailbox.read_text().split() == really_ran


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_the_documented_javascript_lines_never_run_a_tool_in_a_replay():
    program = (FIXED_RESULTS / "tool-result.js").read_text() + (
        'const run = () => "ran"; const base = process.env.CACHEEVAL_GATEWAY;'
        'const body = {model: "m", max_tokens: 9, tools: [{name: "mail", input_schema: {}}],'
        ' messages: [{role: "user", content: "Hello"}]};'
        'await fetch(`${base}/v1/messages`, {method: "POST", body: JSON.stringify(body)});'
        'for (const to of "ab") console.log(await toolResult("mail", {to}, run).catch(() => "refused"));'
    )

    def outcomes(steps):
        with gateway(steps) as opened:
            env = {"PATH": os.environ["PATH"], "CACHEEVAL_GATEWAY": opened.url}
            node = ["node", "--input-type=module", "-e", program]
            return subprocess.run(node, env=env, capture_output=True, text=True, check=True).stdout.split()

    assert outcomes([Invoke("mail", {"to": "a"}, result="sent"), Say("Done.")]) == ["sent", "refused"]
    assert outcomes(None) == ["ran", "ran"]


def test_recording_again_keeps_what_was_written_by_hand(repo, provider):
    mine = "# Mine.\ntype: refund\ncheck: test -f notes.txt\nsteps: [{say: By hand.}]\n"
    (task_file(repo).parent / "repo").mkdir(parents=True)
    (task_file(repo).parent / "repo/notes.txt").touch()
    task_file(repo).write_text(mine)

    refused = record(repo, provider, REFUND, env=NO_SANDBOX)
    assert (refused.status, "--unconfined" in refused.output, provider.requests) == (2, True, [])
    result = record(repo, provider, REFUND, options=("--unconfined",), env=NO_SANDBOX)

    assert result.status == 0 and "no success" not in result.output, result.output
    task = load_task(task_file(repo))
    assert (task.type, task.check, task.prompt, len(task.steps)) == ("refund", "test -f notes.txt", REFUND, 3)
    assert ".cacheeval/replaced/shop/1" in result.output
    assert (repo / ".cacheeval/replaced/shop/1/tasks/one/task.yaml").read_text() == mine
    assert sorted(path.name for path in task_file(repo).parent.iterdir()) == ["repo", "task.yaml"]


def test_a_failed_recording_says_why_and_its_exchanges_can_still_make_a_task(repo):
    with Provider(model=support_model, fault=lambda number, _: 400 if number == 2 else None) as provider:
        result = record(repo, provider, REFUND)

    assert result.status == 4 and not (repo / "suites").exists()
    assert "the provider rejected (HTTP 400)" in result.output and KEY not in result.output
    (kept,) = repo.glob(".cacheeval/recordings/*/*.exchanges.zst")
    assert str(kept.relative_to(repo)) in result.output
    assert cacheeval(repo, "record", "--from", kept, "--suite", "shop", "--task", "one").status == 0
    task = load_task(task_file(repo))
    assert (task.prompt, [step.name for step in task.steps[:2]]) == (REFUND, ["lookup_order", "send_mail"])


def test_the_cap_stops_a_recording_before_it_spends(repo, provider):
    result = record(repo, provider, REFUND, options=("--max-cost", "0.001"))

    assert (result.status, provider.requests) == (4, [])
    assert "spending cap" in result.output


def test_several_conversations_are_listed_without_their_text_and_one_can_be_chosen(repo, provider):
    record(repo, provider, REFUND, "Settle both.", command=(*BOT, "--forget"))
    source = ("record", "--from", next(repo.glob(".cacheeval/recordings/*/*.zst")), "--task", "two")

    listed = cacheeval(repo, *source)
    assert listed.status == 2 and "has 2 conversations" in listed.output
    assert "2  claude-sonnet-4-6, 2 calls, lookup_order, ask_expert" in listed.output
    assert "Settle" not in listed.output
    assert cacheeval(repo, *source, "--conversation", 2).status == 0
    assert load_task(repo / "suites/shop/tasks/two/task.yaml").prompt == "Settle both."


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--task", "../up"), "names a folder"),
        (("--suite", "ci-repair"), "is shipped"),
        (("--prompt", "And then?"), "need --resume"),
        (("--prompt", " "), "--prompt is empty"),
        (("--conversation", "1"), "give --from"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(repo, provider, options, cause):
    result = record(repo, provider, REFUND, options=options)

    assert (result.status, provider.requests) == (2, [])
    assert cause in result.output
