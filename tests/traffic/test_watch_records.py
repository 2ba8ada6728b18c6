"""What `watch` learns, shows and keeps."""

import errno
import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import yaml
import zstandard
from websockets.exceptions import ConnectionClosedOK, InvalidStatus
from websockets.sync.client import connect

from cacheeval.core.errors import UnreadableError
from cacheeval.core.exchange import Call, Exchange
from cacheeval.core.usage import Usage
from cacheeval.importers import find_files, read_exchanges, read_file
from cacheeval.store import watched
from cacheeval.traffic.watch import bodies as watch_bodies
from cacheeval.traffic.watch import prometheus
from cacheeval.traffic.watch.analysis import Analysis
from cacheeval.traffic.watch.link import Settings, Traffic
from support import cloud_agent
from support.clouds import SocketProvider
from support.project import cacheeval
from support.provider import KEY, Provider
from support.watching import RULES, STREAM, Watch, eventually, question, upstream

ALERTS = Path(__file__).parents[2] / "examples/alerts.yml"
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


def stamped(second):
    return question(f"It is now 2027-01-02 12:00:{second:02}. {RULES}", f"Question {second}")


def test_it_names_a_cause_and_keeps_no_text_or_key(tmp_path):
    with Provider() as provider, Watch(tmp_path, provider.url, "--agent-version", "v1") as watch:
        for number in range(3):
            watch.send(question(text=f"Question {number}")).read()
        for second in range(3):
            watch.send(stamped(second), x_agent_version="v2").read()
        eventually(lambda: watch.metric("calls_total") == 6)
        v1 = '{model="claude-sonnet-4-6",version="v1"}'
        assert watch.metric("read_tokens_total", v1) == sum(usage.read for usage in provider.usages[:3]) > 0
        assert (
            watch.metric("lost_dollars_total", 'cause="dynamic-value",model="claude-sonnet-4-6",version="v2"')
            > 0.01
        )
        assert watch.metric("lost_tokens_total", 'version="v1"') == 0
        page, cost, health = watch.page("metrics"), watch.metric("cost_dollars_total"), watch.health()
        shown = watch.stop()
    assert (health["status"], health["requests"]) == ("ok", 6)
    assert re.search(r"dynamic-value at system\[0\]", shown)
    assert not re.search(f"recipe|Question|12:00:0|echo 42|{KEY}", shown + page + watch.stored().decode())

    calls = watch.calls()
    assert [call.usage.total for call in calls] == [usage.total for usage in provider.usages]
    assert [call.agent_version for call in calls] == ["v1"] * 3 + ["v2"] * 3
    assert sum(call.cost.usd for call in calls) == pytest.approx(cost)
    assert calls[-1].reuse.breaks[0].cause == "dynamic-value"
    systems = [json.loads(line)["system"] for line in watch.stored().splitlines()[:6]]
    assert (len(set(systems[:3])), len(set(systems))) == (1, 4)
    assert {path.stat().st_mode & 0o077 for path in (watch.out, *watch.out.glob("watch-*"))} == {0}


def test_kept_exchanges_are_whole_but_for_credentials(tmp_path):
    with (
        Provider(fault=lambda n, _: 400 if n else None) as provider,
        Watch(tmp_path, provider.url, "--keep-exchanges", "--version-header", "X-Build") as watch,
    ):
        reply = watch.send(path=f"/v1/messages?key={KEY}", x_build="7", cookie=KEY).read()
        assert KEY.encode() in watch.send().read()
        watch.stop()
    (file,) = find_files([watch.out])
    kept = list(read_exchanges(file, []))
    assert (kept[0].request_body, kept[0].response_body) == (question(), reply)
    assert KEY not in repr(kept)
    assert [(call.agent_version, call.status) for call in watch.calls()] == [("7", 200), ("", 400)]


def test_a_websocket_passes_and_each_response_is_a_call(tmp_path, monkeypatch):
    with SocketProvider() as provider, Watch(tmp_path, provider.url) as watch:
        url = f"ws://{watch.address}/v1/responses"
        for name, value in {"OPENAI_BASE_URL": f"http://{watch.address}/v1", "OPENAI_API_KEY": KEY}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert cloud_agent.websocket("Fix it.") == "Done."
        with pytest.raises(InvalidStatus, match="401"):
            connect(url, proxy=None)
        with connect(url, additional_headers={"authorization": KEY}, proxy=None) as idle:
            watch.stop()
            with pytest.raises(ConnectionClosedOK, match="1001"):
                idle.recv(30)
    calls = watch.calls()
    assert [(call.usage.total, call.usage.read) for call in calls] == [
        (u.total, u.read) for u in provider.usages
    ]
    assert (len(calls), calls[-1].reuse.predicted.read) == (3, calls[-1].usage.read)
    assert calls[-1].ttft_s is not None


def test_a_terminal_gets_a_live_table_in_which_names_stay_text(tmp_path):
    ours, theirs = os.openpty()
    with (
        upstream() as server,
        Watch(tmp_path, server.url, stdout=theirs) as watch,
        os.fdopen(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        watch.send(question(model="[red]odd\x1b]0;title\x07")).read()
        shown = b""
        while b"90.0%" not in shown:
            shown += screen.read(4096)
    assert (b"[red]odd" in shown, b"\x1b]0;" in shown) == (True, False)


def test_bad_options_are_refused(tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, cause in [
            (("--port", taken.getsockname()[1]), "already in use"),
            (("--port", 0, "--out", "file"), "not a directory"),
            (("--version-header", "Authorization"), "holds a credential"),
        ]:
            result = cacheeval(tmp_path, "watch", "--upstream", "http://127.0.0.1:1", *options)
            assert (result.status, cause in result.output) == (2, True), result.output


def exchange(at, body):
    return Exchange("POST", "/v1/messages", {}, body, 200, {}, STREAM, at, [(len(STREAM), 0.1)], 1.0)


def stored_calls(folder):
    return [call for file in find_files([folder]) for call in read_file(file, [])]


def test_calls_are_diagnosed_in_the_order_that_they_began(tmp_path):
    analysis = Analysis(Settings(str(tmp_path), 10**6))
    analysis.take(exchange(1005, question(text="quick")), [])
    analysis.settle(1000, 1006)
    analysis.take(exchange(1000, question(text="slow")), [])
    analysis.take(exchange(1008, question(text="late")), [])
    analysis.settle(1007, 1010)
    assert [(call.at, call.reuse.predicted.read > 0) for call in stored_calls(tmp_path)] == [
        (1000, False),
        (1005, True),
    ]
    analysis.settle(1007, 1200)  # A stream that never ends holds up no diagnosis for long.
    assert len(stored_calls(tmp_path)) == 3


def test_a_fault_in_one_diagnosis_costs_no_usage(tmp_path, monkeypatch):
    monkeypatch.setattr("cacheeval.diagnose.diagnoser.Diagnoser.observe", lambda *_: 1 / 0)
    analysis = Analysis(Settings(str(tmp_path), 10**6))
    analysis.take(exchange(1000, question()), [])
    analysis.close()
    assert ([call.usage.read for call in stored_calls(tmp_path)], analysis.problems) == ([900], {"faults": 1})


def test_a_body_that_expands_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(watch_bodies, "MAX_BYTES", 1 << 20)
    packed = Exchange("POST", "/", {"content-encoding": "zstd"}, zstandard.compress(bytes(1 << 22)))
    with pytest.raises(UnreadableError, match="limit of 1 MB"):
        watch_bodies.decode_bodies(packed)


def entry(at):
    return watched.Entry(watched.FORMAT, Call("anthropic", "m" * 200, at=at))


def test_the_folder_stays_under_its_cap_by_losing_the_oldest_calls_and_nothing_else(tmp_path):
    (mine := tmp_path / "watch-notes.calls.jsonl").touch()
    files = watched.Rotation(tmp_path, watched.SUFFIX, watched.Ledger, 50_000)
    for at in range(1000):
        files.append(entry(at))
        assert at % 10 or sum(path.stat().st_size for path in tmp_path.iterdir()) <= 50_000 + 300
    times = [call.at for call in stored_calls(tmp_path)]
    assert (times == list(range(1000 - len(times), 1000)), len(times) > 140, mine.exists()) == (True,) * 3


def test_a_write_that_fails_halfway_leaves_no_half_line(tmp_path, monkeypatch):
    files, write = watched.Rotation(tmp_path, watched.SUFFIX, watched.Ledger, 10**6), os.write
    files.append(entry(1))

    def full(file, data):
        write(file, data[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", full)
        files.append(entry(2))
    problems = []
    assert [call.at for call in read_file(next(tmp_path.glob("watch-*")), problems)] == [1]
    assert (problems, files.unwritten, files.error) == ([], 1, "no space left on device")


def test_hindsight_joins_a_call_and_a_later_format_is_refused(tmp_path):
    found = {"cause": "write-never-read", "where": "system", "detail": "", "lost_tokens": 9, "lost_usd": None}
    lines = [{"call": {"dialect": "anthropic", "model": "m"}}, {"hindsight": [found]}]
    file, problems = tmp_path / "log", []
    for number, expected in ((1, ["write-never-read"]), (2, [])):
        file.write_text("".join(json.dumps({"cacheeval_watch": number} | line) + "\n" for line in lines))
        assert [b.cause for call in read_file(file, problems) for b in call.reuse.breaks] == expected
    assert ["another format" in problem.cause for problem in problems] == [True]


def counted(registry, model, at=1.0):
    call = Call("anthropic", model, usage=Usage(10), at=at, ttft_s=0.3)
    registry.find(call).count(call)


def test_labels_are_bounded_and_an_idle_pair_makes_way():
    registry = prometheus.Registry()
    for number in range(1000):
        counted(registry, f"model-{number}")
    assert len(registry.series) == prometheus.MOST_SERIES + 1
    assert sum(series.tally.calls for series in registry.series.values()) == 1000
    counted(registry, "next week's", at=10**6)
    assert (("next week's", "") in registry.series, len(registry.series)) == (
        True,
        prometheus.MOST_SERIES + 1,
    )


def whole_page(folder):
    analysis = Analysis(Settings(str(folder), 10**6))
    for second in range(3):
        analysis.take(exchange(1000 + second, stamped(second)), [])
    analysis.close()
    counted(analysis.registry, 'a"b\\c\nd')
    return (analysis.page() + prometheus.traffic_page(Traffic(), recording=True)).decode()


def test_labels_are_escaped_and_an_unknown_price_is_not_zero(tmp_path):
    page = whole_page(tmp_path)
    assert r'cacheeval_calls_unpriced_total{model="a\"b\\c\nd",version=""} 1' in page
    assert 'cacheeval_cost_dollars_total{model="a' not in page


def test_the_alerts_and_the_manual_name_the_metrics_that_exist(tmp_path):
    served = set(re.findall(r"# TYPE (\w+)", whole_page(tmp_path)))
    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    assert set(re.findall(r"cacheeval_\w+", " ".join(rule["expr"] for rule in rules))) < served
    manual = (ALERTS.parents[1] / "docs/reference/reports.md").read_text()
    assert [name for name in served if f"`{name.removeprefix('cacheeval_')}`" not in manual] == []


@needs_promtool
def test_promtool_accepts_the_page(tmp_path):
    subprocess.run(["promtool", "check", "metrics"], input=whole_page(tmp_path), text=True, check=True)


@needs_promtool
def test_the_alerts_fire_when_a_cache_breaks_and_not_before(tmp_path):
    def series(name, before, after):
        """What a counter gains each minute, for three hours and then for one."""
        values = f"0+{before}x180 {before * 180 + after}+{after}x60"
        return {"series": f'cacheeval_{name}_total{{model="m",version="v"}}', "values": values}

    def firing(at, names):
        expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names]
        return {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": at,
            "exp_samples": expected,
        }

    gains = {
        "calls": (20, 20),
        "counted_input_tokens": (10**6, 10**6),
        "read_tokens": (900_000, 100_000),
        "cost_dollars": (1, 5),
        "lost_dollars": (0, 4),
    }
    broken = ["CacheHitRateLow", "CacheHitRateFell", "CostPerCallRose", "AvoidableSpending", "SpendingHigh"]
    test = {
        "interval": "1m",
        "input_series": [series(name, *gain) for name, gain in gains.items()],
        "promql_expr_test": [firing("179m", []), firing("220m", broken)],
    }
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], check=True)
