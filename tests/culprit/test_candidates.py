"""What a candidate installs, and what it takes from a prepared version."""

import json
import os

import pytest

from cacheeval.culprit.candidates import Candidates
from cacheeval.culprit.hunks import Change
from cacheeval.suite.model import Version
from cacheeval.versions.changes import diff_of
from cacheeval.versions.checkout import prepare
from cacheeval.versions.packages.install_lines import without_node_installs
from support.sandboxes import commit, write_files

NPM = """#!/bin/sh
echo "$1" >> "$(dirname "$0")/asked"
if [ "$1" = ci ]; then mkdir -p node_modules; cp package.json node_modules/for
else cat main.js >> node_modules/built; fi
"""


@pytest.mark.parametrize(("scripts", "installs"), [({}, 0), ({"postinstall": "generate"}, 3)])
def test_a_candidate_with_a_versions_manifests_only_builds(tmp_path, monkeypatch, scripts, installs):
    def project(release):
        manifest = {"scripts": scripts, "dependencies": {"sdk": release}}
        return {"package.json": json.dumps(manifest), "main.js": release, ".gitignore": "node_modules"}

    tools, root, private = write_files(tmp_path / "bin", {"npm": NPM}), tmp_path / "app", tmp_path / "private"
    (tools / "npm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    root.mkdir()
    commit(root, project("1"))
    write_files(root, project("2"))
    stated = {"root": str(root), "setup": "npm ci && npm run build"}
    old, new = (prepare(Version("a", "node main.js", ref=ref, **stated), private) for ref in ("HEAD", None))
    change = Change(diff_of(old, new))
    for file in change.diff.files:
        change.read(file)
    [code], [dependency] = change.groups()
    how = {"published": False, "key_env": None, "seconds_left": lambda: 60}
    candidates = Candidates(change, (old, new), private / "candidates", **how)
    (tools / "asked").unlink()

    for reverted, release in (((), "2"), (code, "2"), (dependency, "1")):
        candidates.build(frozenset(reverted))
        assert (private / "candidates/tree/node_modules/for").read_text() == project(release)["package.json"]
    asked = (tools / "asked").read_text().split()
    assert (asked.count("ci"), asked.count("run")) == (installs, 3)
    assert (root / "node_modules/built").read_text() == "2"


@pytest.mark.parametrize(
    "setup", ["npm install sdk@2", "npm ci && npm run build && npm prune", "echo npm ci"]
)
def test_only_a_plain_install_is_left_out(setup):
    assert without_node_installs(setup) == setup
