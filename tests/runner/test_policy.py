"""What is refused where there is no sandbox."""

import pytest

from cacheeval.core.errors import InputError
from cacheeval.runner.options import Options
from cacheeval.runner.plan import new_plan
from support.recording import git

OWN_TOOL = "{parallel: [call: {name: refund}, call: {name: mail}]}"


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHEEVAL_SANDBOX", "off")

    def plan(step, *, committed=False, **options):
        (tmp_path / "bot/tasks/one").mkdir(parents=True)
        (tmp_path / "bot/tasks/one/task.yaml").write_text(f"prompt: Hi\nsteps: [{step}]")
        (tmp_path / "bot/suite.yaml").write_text("versions: {a: echo a, b: echo b}\nold: a")
        (tmp_path / ".env").write_text("SHOP_URL=production")
        git(tmp_path, "init", "-q")
        git(tmp_path, "add", "-f", ".env" if committed else "bot")
        return new_plan(Options(**options), tmp_path / "bot", print)[0]

    return plan


def test_an_agents_own_tools_are_not_replayed_beside_its_credentials(planned):
    with pytest.raises(InputError, match=r"\.env.*tool refund for real.*--unconfined"):
        planned(OWN_TOOL)


@pytest.mark.parametrize(
    ("step", "options"),
    [(OWN_TOOL, {"unconfined": True}), (OWN_TOOL, {"committed": True}), ("{run: ls}", {})],
    ids=["allowed", "no credentials of one's own", "no tool of its own"],
)
def test_what_still_runs(planned, step, options):
    assert not planned(step, **options).confined
