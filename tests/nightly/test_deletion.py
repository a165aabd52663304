import json
from itertools import product

import fsspec
import pytest
from typer.testing import CliRunner

import riskgraph as rg
from riskgraph.keep.store.location import StoreLocation
from riskgraph.use.cli.main import app
from riskgraph.use.nightly import deletion
from riskgraph.use.nightly.promotion import promote

DATA = rg.problems.Linear().sample(30)
pytestmark = pytest.mark.usefixtures("no_chart", "site")


def study(store, name=None):
    return rg.evaluate(DATA, "baseline", select=rg.KFold(2), estimate=rg.KFold(2), store=store, name=name).id


def delete(store, *runs):
    return CliRunner().invoke(app, ["delete", str(store), *(f"--run={run}" for run in runs)])


def files(folder):
    fs, root = fsspec.url_to_fs(str(folder))
    return {path: fs.cat_file(path) for path in fs.find(root)}


@pytest.mark.parametrize("start", ["", "memory://"])
def test_only_the_runs_own_files_go(tmp_path, start):
    folder = f"{start}{tmp_path}"
    store, (fs, root) = f"{folder}/a[1]", fsspec.url_to_fs(folder)
    kept, gone = study(tmp_path / "made", "kept"), study(tmp_path / "made", "gone")
    # As a pattern, the store's path would match that of the other copy.
    for (path, content), copy in product(files(tmp_path / "made").items(), ("/a[1]/", "/a1/")):
        fs.makedirs(path.replace("/made/", copy).rpartition("/")[0], exist_ok=True)
        fs.pipe_file(path.replace("/made/", copy), content)
    fs.pipe_file(f"{root}/a[1]/runs/{gone}.notes", b"mine")
    before = files(folder)
    assert delete(store, "gone").stdout == f"Deleted {gone} ('gone')\n"
    own = (f"{root}/a[1]/runs/{gone}.json", f"{root}/a[1]/runs/{gone}.zarr/")
    assert files(folder) == {path: content for path, content in before.items() if not path.startswith(own)}
    assert rg.open(store).id == kept


def test_what_is_not_exactly_one_run_deletes_nothing(tmp_path):
    ids = [study(tmp_path, name) for name in ("twice", "twice", "once")]
    before = files(tmp_path)
    for names in ["twice"], [""], ["2"], [ids[0][:9]], ["onc"], ["*"], [".."], ["once", "other"], []:
        assert delete(tmp_path, *names).exit_code == 2, names
    assert all(run in delete(tmp_path, "twice").stderr for run in ids[:2])
    assert files(tmp_path) == before
    (tmp_path / f"runs/{ids[0]}.json").write_text("damaged")
    assert delete(tmp_path, ids[0], ids[1][:-3]).exit_code == 0
    assert sorted(each.stem for each in (tmp_path / "runs").iterdir()) == [ids[2]] * 2


@pytest.mark.slow
def test_what_the_nights_need_is_spared_and_they_go_on(site):
    deployed, plain = site.night(site.table(20))["run"], site.night(site.table(21))["run"]
    baseline = site.night(site.table(22)[1:])["run"]
    notebook = site.json("run", "--seed", "5")["run"]
    accepted = site.night(rule="one_se")["run"]
    assert rg.history(site.store)["before"].values.tolist() == ["", deployed, plain, baseline, baseline]
    assert "<td>rule best -&gt; one_se" in (site.store / "nightly/history.html").read_text()
    for run, words in (deployed, "deployed"), (baseline, "baseline"), (accepted, "next night"):
        refused = delete(site.store, plain, run)
        assert (refused.exit_code, words in refused.stderr) == (2, True)
    assert json.loads(site.invoke("delete", "--run", plain, "--run", notebook, "--json").stdout) == {
        "deleted": [plain, notebook]
    }
    assert site.night(site.table(23)[1:])["codes"] == []


def test_the_run_of_a_night_under_way_is_spared(site, monkeypatch):
    monkeypatch.setattr("riskgraph.use.nightly.night.commit", lambda *_: 1 / 0)
    site.write(site.table(20))
    assert site.invoke("nightly").exit_code == 1
    assert "has not ended" in delete(site.store, rg.open(site.store).id).stderr


def test_a_run_that_is_promoted_meanwhile_stays(tmp_path):
    run, location = study(tmp_path), StoreLocation(tmp_path)
    assert list(deletion.deletable(location, [run])) == [run]
    promote(tmp_path, run)
    before = files(tmp_path)
    with pytest.raises(rg.InputError, match="deployed"):
        deletion.delete_run(location, run)
    assert files(tmp_path) == before


def test_a_deletion_that_fails_leaves_no_half_run(tmp_path, monkeypatch):
    kept, gone = study(tmp_path), study(tmp_path)
    monkeypatch.setattr("shutil.rmtree", lambda *_: 1 / 0)
    assert "remove it by hand" in delete(tmp_path, gone).stderr
    assert rg.open(tmp_path).id == kept
