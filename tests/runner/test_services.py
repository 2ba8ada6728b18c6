"""Agents that are services, from their start to their end."""

import asyncio
import dataclasses
import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Reply
from cacheeval.core.transcript import Invoke, Say, Task, User
from cacheeval.core.trial import Trial
from cacheeval.gateway.upstream.provider import HaltError
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner.context import equipped
from cacheeval.runner.selection import select_tasks
from cacheeval.runner.service.ahead import start_services
from cacheeval.runner.service.instance import Service
from cacheeval.runner.trial import play
from cacheeval.runner.workers import worker_count
from cacheeval.sandbox.confinement import confinement_works
from cacheeval.store.runs import OUTSIDE, Plan, StoredRun
from cacheeval.suite import model
from cacheeval.suite.model import Limits, Request, Suite, Version
from cacheeval.versions.checkout import prepare
from support.commands import command
from support.provider import KEY, Provider
from support.sandboxes import commit, shell, write_files

SERVE = "{python} -S bot.py"
BODY = {"session": "{session}", "customer": "{vars.customer}", "message": "{prompt}"}
SANDBOXED = pytest.mark.skipif(not confinement_works(), reason="bubblewrap does not work here")
EITHER_WAY = pytest.mark.parametrize("confined", [pytest.param(True, marks=SANDBOXED), False])


@pytest.fixture
def root(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parents[1] / "support/chat_service.py", tmp_path / "bot.py")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setattr("cacheeval.runner.service.calls.FIRST_QUIET_S", 0)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def bot(root, serve=SERVE, **fields):
    return Version("bot", "", str(root), serve=serve, request=Request("/chat", BODY), **fields)


def task(prompt="Hello.", steps=(Say("Hi."),), **fields):  # noqa: B008
    return Task("t", prompt, steps=steps, vars={"customer": "c1"}, **fields)


def stored_run(version, tasks, confined=None, provider=None, **limits):
    now, mode = datetime.now(UTC), "live" if provider else "simulate"
    upstream = model.Provider(provider and provider.url)
    suite = Suite("s", version.root, tuple(tasks[:1]), limits=Limits(**limits), provider=upstream)
    counts = {"first_pairs": len(tasks), "max_pairs": len(tasks), "seed": 0}
    confined = confinement_works() if confined is None else confined
    facts = {"mode": mode, "suite": suite, "versions": {"new": version}, "confined": confined}
    return StoredRun.create(
        Path(version.root), Plan(id="r", created=now, price_date=now.date(), **facts, **counts)
    )


def played(version, *tasks, **settings):
    """The stored run, and a trial of each task on one worker."""
    stored = stored_run(version, tasks, **settings)

    async def each():
        async with equipped(MeasuredRun(stored), 1) as (context, [sandbox]):
            planned = (Trial(str(100 + number), "new", "t", pair=number) for number in range(len(tasks)))
            return [
                await play(context, sandbox, *both, lambda _: None)
                for both in zip(tasks, planned, strict=True)
            ]

    return stored, asyncio.run(each())


def answer(stored, trial):
    return json.loads(stored.answer_file(trial.tag).read_text())


@EITHER_WAY
def test_one_service_takes_each_conversation_and_keeps_its_state(root, confined):
    text = 'Say "{session}" \\ and\n{vars.customer}'
    long = task(text, (Invoke("find_order"), Say("Lost."), User("Refund it."), Say("Refunded.")))
    database = {
        "db": "{python} -S -m http.server -b 127.0.0.1 {ports.db}",
        "once": "sh -c 'test $(id -u) != 0'" if confined else "true",
    }
    version = bot(
        root, f"{SERVE} --warm-up", ready="/health", helpers=database, env={"DATABASE_PORT": "{ports.db}"}
    )
    stored, trials = played(version, long, task(), confined=confined)
    assert [(trial.failure, trial.calls, trial.first_output_s) for trial in trials] == [
        ("", 3, ()),
        ("", 1, ()),
    ]
    first, second = (answer(stored, trial) for trial in trials)
    assert (first["reply"], second["conversations"], "bot.py" in second["folder"]) == ("Refunded.", 2, True)
    last = json.loads(list(stored.exchanges("100"))[-1].request_body)
    assert (last["messages"][0]["content"], last["system"][1]["text"]) == (text, "The customer is c1.")
    assert [b"Warm up." in each.request_body for each in stored.exchanges("100" + OUTSIDE)] == [True]


def test_a_service_that_dies_or_hangs_fails_that_trial_and_is_restarted(root):
    prompts = ("Hello.", "refuse", "Hello.", "die", "hang", "Hello.")
    stored, trials = played(bot(root), *map(task, prompts), trial_seconds=2)
    assert [trial.ending for trial in trials] == [
        "",
        "answered HTTP 500",
        "",
        "exited 3",
        "timed out after 2 s",
        "",
    ]
    assert "out of order" in stored.output("101")
    assert stored.output("103").endswith("heard die\n")
    assert "heard refuse" not in stored.output("103")
    assert [answer(stored, trials[number])["conversations"] for number in (2, 5)] == [2, 1]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"ready": "/up"}, "never got ready: after 2 s, /up answered HTTP 404"),
        ({"serve": "false"}, "exited 1 while it was starting"),
        ({"serve": "no-such-server"}, "could not start no-such-server: no such file or directory"),
        ({"helpers": {"db": "false {ports.db}"}}, "lost its helper db, which exited 1 while it was starting"),
    ],
)
def test_a_service_that_never_gets_ready_says_why(root, fields, why):
    assert played(bot(root, **fields), task(), start_seconds=2)[1][0].ending == why


def test_a_call_after_the_answer_is_that_conversations(root, monkeypatch):
    monkeypatch.setattr("cacheeval.runner.service.calls.FIRST_QUIET_S", 0.3)
    monkeypatch.setattr("cacheeval.runner.service.calls._LEAST_QUIET_S", 0.2)
    _, trials = played(bot(root), task("title"), task("title"), task())
    assert [trial.calls for trial in trials] == [2, 2, 1]


def test_a_tasks_env_gets_an_instance_of_its_own(root):
    gold = task(env={"PLAN": "gold-{vars.customer}"})
    stored, trials = played(bot(root), task(), gold, task(), gold)
    facts = [(each["plan"], each["conversations"]) for each in (answer(stored, trial) for trial in trials)]
    assert facts == [(None, 1), ("gold-c1", 1), (None, 2), ("gold-c1", 2)]


def test_live_takes_a_task_of_user_turns_and_times_each(root):
    with Provider(model=lambda _, number: Reply(f"r{number}", f"Answer {number}.")) as provider:
        stored, [trial] = played(
            bot(root, f"{SERVE} --warm-up"), task(steps=(User("More."),)), provider=provider
        )
    assert (trial.failure, trial.calls, answer(stored, trial)["reply"]) == ("", 2, "Answer 2.")
    assert len(trial.first_output_s) == 2
    assert 0 < sum(trial.first_output_s) <= trial.time_s


def test_a_service_is_primed_by_its_first_turn_and_is_not_cut_short(root):
    long = task(steps=(User("More."), User("And more.")))

    async def primed(stored):
        async with equipped(MeasuredRun(stored), 1) as (context, [sandbox]):
            context = dataclasses.replace(context, openings=lambda _: 1)
            return await play(context, sandbox, long, Trial("100", "new", "t", "priming"), lambda _: None)

    with Provider(model=lambda _, number: Reply(f"r{number}", "Yes.")) as provider:
        trial = asyncio.run(primed(stored_run(bot(root), [long], provider=provider)))
    assert (trial.calls, trial.ending) == (1, "")


def test_the_cap_holds_for_calls_made_while_starting(root):
    with Provider() as provider, pytest.raises(HaltError):
        played(bot(root, f"{SERVE} --warm-up"), task(), provider=provider, max_cost=1e-9)
    assert not provider.requests


def test_a_command_gets_vars_and_env_and_answers_on_standard_output(root):
    line = """sh -c 'echo "$0 $PLAN $(cat ~/who)"; echo noise >&2' {vars.customer}"""
    version = Version("cli", line, str(root), files={"who": "<{vars.customer}>"})
    stored, [trial] = played(version, task(env={"PLAN": "gold"}))
    assert stored.answer_file(trial.tag).read_text() == "c1 gold <c1>\n"
    assert "noise" in stored.output(trial.tag)


def test_a_missing_var_names_the_task(root):
    suite = Suite("s", str(root), (replace(task(), name="refund", vars={}),))
    with pytest.raises(InputError, match=r"task refund cannot run: .* `customer` under `vars`"):
        select_tasks(suite, (), "simulate", {"new": bot(root)}, None)


def test_init_record_baseline_and_a_git_version(root, capsys):
    options = ("--path", "/chat", "--body", json.dumps(BODY), "--answer", "$.reply", "--no-workflow")
    assert not command("init", "--serve", SERVE, *options)
    assert "the service answered 'Hello from cacheeval.'" in " ".join("".join(capsys.readouterr()).split())
    with Provider(model=lambda _, number: Reply(f"r{number}", f"Answer {number}.")) as provider:
        turns = ("--prompt", "Hello.", "--prompt", "More.", "--var", "customer=c1")
        assert not command("record", "--unconfined", "--task", "t", *turns, "--upstream", provider.url)
    for words in ("init -q", "add bot.py suites", "-c user.name=a -c user.email=a@b.c commit -qm one"):
        subprocess.run(["git", *words.split()], check=True)
    assert not command("baseline", "--jobs", 1)
    source = root / "bot.py"
    source.write_text(source.read_text().replace("[POLICY,", "[str(time.time()) + POLICY,"))
    assert command("run", "--old", "git:HEAD", "--jobs", 1, "--out", "out") == 1
    assert command("run", "--jobs", 1, "--out", "out") == 1


def test_services_start_before_any_trial_and_only_once(root, monkeypatch):
    starts, start = [], Service.start

    async def counted(service, *arguments):
        starts.append(service)
        await start(service, *arguments)

    async def run():
        async with equipped(MeasuredRun(stored_run(bot(root), [task()] * 2)), 3) as (context, workers):
            start_services(context, workers, ["new"])
            await asyncio.sleep(0)
            ahead = len(starts)
            trial = await play(context, workers[1], task(), Trial("100", "new", "t"), lambda _: None)
            return ahead, trial.failure

    monkeypatch.setattr(Service, "start", counted)
    assert asyncio.run(run()) == (2, "")  # The third worker has no pair to play.
    assert len(starts) == 2


def test_a_start_that_failed_ahead_of_its_trial_is_told_to_it(root):
    async def run():
        async with equipped(MeasuredRun(stored_run(bot(root, "false"), [task()])), 1) as (context, workers):
            start_services(context, workers, ["new"])
            await asyncio.wait(context.services._starting.values())
            await play(context, workers[0], task(), Trial("100", "new", "t"), trials.append)
            return len(list(context.stored.folder.glob(f"*{OUTSIDE}*")))

    trials = []
    assert (asyncio.run(run()), trials[0].ending) == (1, "exited 1 while it was starting")


def test_a_late_call_seen_in_one_instance_is_waited_for_in_the_others(root, monkeypatch):
    monkeypatch.setattr("cacheeval.runner.service.calls.FIRST_QUIET_S", 0.3)
    monkeypatch.setattr("cacheeval.runner.service.calls._LEAST_QUIET_S", 0.2)
    _, trials = played(bot(root), task("title"), task("title", env={"PLAN": "gold"}))
    assert [trial.calls for trial in trials] == [2, 2]


def test_many_cores_and_a_paid_runs_jobs_start_no_more_services_for_the_free_check(root, monkeypatch):
    monkeypatch.setattr("cacheeval.runner.workers.usable_cores", lambda: 16)
    plan = stored_run(bot(root), [task()] * 21).plan
    assert (worker_count(plan, None), worker_count(plan, 8)) == (3, 8)
    assert worker_count(replace(plan, before_paid="live"), 8) == 3
    assert worker_count(replace(plan, first_pairs=1000), None) == 10


@SANDBOXED
@pytest.mark.parametrize("ref", [None, "main"])
def test_a_service_can_write_in_its_folder_and_no_real_file_changes(root, ref, monkeypatch):
    monkeypatch.setattr("cacheeval.sandbox.own_copy._MOST_BYTES", 8 << 20)
    files = {"bot.py": (root / "bot.py").read_text(), "data/seed": "seed", "large/index": "0" * (8 << 20)}
    commit(
        root, files | {"beside": "seed", "large/.env": "KEY=1", ".gitignore": ".cacheeval", "tasks/t": "t"}
    )
    installed = {"node_modules/@org/sdk/index.js": "sdk", "node_modules/.env": "KEY=1"}
    write_files(root, installed | {".env": "KEY=1", ".ssh/key": "1"})
    writes = [
        'test -z "$(grep -Rs KEY=1 .)$(find . -name key -o -name HEAD)"',
        "echo 1 > own.db; echo 2 > data/seed; echo 2 > beside; mkdir node_modules/.cache",
        "for file in large/index node_modules/@org/sdk/index.js; do test -s $file; test ! -w $file; done",
        "true" if ref else "test ! -w tasks/t",  # A ref's suite is made here at its checkout.
    ]
    writes = "; ".join([*writes, f"exec {SERVE}"])
    version = prepare(bot(root, shell(f"set -e; {writes}"), ref=ref), root / ".cacheeval")
    stored, [trial] = played(version, task())
    assert not trial.failure, stored.output(trial.tag)
    assert not [*root.rglob("own.db"), *root.rglob(".cache")]
    assert {file.read_text() for name in ("data/seed", "beside") for file in root.rglob(name)} == {"seed"}


def caching_bot(root):
    """It keeps its answers by the question alone."""
    text = (root / "bot.py").read_text().replace("def ask(", "CACHE = {}\n\n\ndef ask(")
    assert "text = chat(" in text
    (root / "bot.py").write_text(
        text.replace("text = chat(", "text = CACHE[message] = CACHE.get(message) or chat(")
    )
    return bot(root)


def test_a_service_with_a_response_cache_is_restarted_for_a_repeated_task(root):
    _, trials = played(caching_bot(root), *map(task, ("One.", "Two.", "One.", "Two.")))
    assert [(each.failure, each.calls) for each in trials] == [("", 1)] * 4
    assert [each.restarted for each in trials] == [False, False, True, False]


def test_a_service_that_gives_one_customer_anothers_answer_is_not_excused(root):
    _, trials = played(caching_bot(root), task(), replace(task(), vars={"customer": "c2"}))
    assert [each.failure_kind for each in trials] == [None, "unreached"]
