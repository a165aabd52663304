import json
import os
import shutil
import subprocess
import sys
import types

import pytest
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.keep.results import provenance
from riskgraph.use.cli.main import app

DATA = rg.problems.Linear().sample(30)
needs_git = pytest.mark.skipif(not shutil.which("git") or os.name != "posix", reason="needs git and a shell")


def study(**options):
    return rg.evaluate(DATA, "baseline", estimate=rg.KFold(2), **options)


def git(*arguments):
    settings = ["-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *settings, *arguments], text=True).strip()


@pytest.fixture
def commit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(provenance, "_GIT_SECONDS", 60)
    (tmp_path / "code.py").write_text("")
    for command in ("init", "-q"), ("add", "."), ("commit", "-qm", "first"):
        git(*command)
    return git("rev-parse", "HEAD")


def test_tags_are_text_hide_secrets_and_refit_nothing(tmp_path):
    study(store=tmp_path)
    run = study(store=tmp_path, tags={"n": 2, "api_key": "hunter2hunter2", "from": "s3://me:pw12345678@b/x"})
    assert (run.counts.computed, run.tags["n"]) == (0, "2")
    stored = b"".join(each.read_bytes() for each in tmp_path.rglob("*.json"))
    assert (b"hunter2" in stored, b"pw12345678" in stored) == (False, False)
    assert rg.history(tmp_path).to_dataframe()["tag_n"].tolist() == ["", "2"]


@pytest.mark.parametrize("tags", ["v2", ["a"], {1: "a"}, {"": "a"}, {"a": None}, {"a": [1]}, {"a": "x\ny"}])
def test_bad_tags_are_refused_first(tags):
    for function in (rg.evaluate, rg.plan, rg.submit):
        with pytest.raises(rg.InputError, match=r"tags.* must be"):
            function(DATA, "no such model", tags=tags)


@needs_git
def test_flags_add_to_a_workflows_tags_and_its_own_repository_counts(commit, tmp_path, monkeypatch):
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"{n % 7},{n / 3}\n" for n in range(30)))
    path = tmp_path / "study.yaml"
    path.write_text(
        "data: {path: rows.csv, target: y}\nmodels: [baseline]\nestimate: {kfold: 2}\n"
        "tags: {day: 2025-01-31, v: 1}\n"
    )
    monkeypatch.chdir(tmp_path.parent)
    done = CliRunner().invoke(app, ["run", str(path), "--tag", "v=a=b", "--json"])
    found = json.loads(done.stdout)
    assert (found["tags"], found["commit"]) == ({"day": "2025-01-31", "v": "a=b"}, commit)
    refused = CliRunner().invoke(app, ["run", str(path), "--tag", "v"])
    assert (refused.exit_code, "NAME=VALUE" in refused.stderr) == (2, True)


@needs_git
def test_the_commit_and_edits_are_recorded_and_a_store_is_no_edit(commit, tmp_path):
    for text in "", "", "edit":
        (tmp_path / "code.py").write_text(text)
        study(store="store")
    history = rg.history("store")
    assert history["commit"].values.tolist() == [commit] * 3
    assert history["edited"].values.tolist() == [False, False, True]
    assert history["changed"].values.tolist() == ["", "nothing", "only the commit"]


@needs_git
def test_a_script_that_is_run_from_elsewhere_has_its_own_commit(commit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    monkeypatch.setitem(sys.modules, "__main__", types.SimpleNamespace(__file__=str(tmp_path / "code.py")))
    assert provenance.git_state() == (commit, False)


@needs_git
@pytest.mark.slow
def test_a_missing_or_slow_git_harms_no_study(commit, tmp_path, monkeypatch):
    real, sleep, fake = shutil.which("git"), shutil.which("sleep"), tmp_path / "git"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert study(store="store")._contents.metadata.git is None
    slow = f'case "$*" in *status*) echo >> asked; exec {sleep} 60;; esac'
    fake.write_text(f'#!/bin/sh\n{slow}\nexec {real} "$@"\n')
    fake.chmod(0o755)
    monkeypatch.setattr(provenance, "_GIT_SECONDS", 1)
    assert [study(store="store")._contents.metadata.git for _ in range(2)] == [(commit, None)] * 2
    assert (tmp_path / "asked").read_text() == "\n"


@needs_git
def test_a_submitted_study_takes_its_commit_along(commit, monkeypatch):
    monkeypatch.setattr("riskgraph.use.submitting.submit.hand_over", lambda work, data: [work.source])
    source = rg.submit(DATA, "baseline", tags={"v": 2}, store="store")
    assert (source.git, source.tags) == ((commit, False), {"v": "2"})
