"""Any workflow gives a study or an InputError that names the key."""

import copy
import resource
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_classification

import riskgraph as rg
from riskgraph.use.workflow.document import parse_document
from riskgraph.use.workflow.loading import build_workflow, load_workflow

FULL = b"""
data: {path: table.csv, target: label, drop: [d], positive: no}
models:
  baseline: baseline
  linear: {preset: linear, grid: {C: {geomspace: [1e-3, 10, 5]}}, simplest: {C: low}}
  net:
    class: sklearn.neural_network.MLPClassifier
    prepare: true
    params: {alpha: 1e-3, hidden_layer_sizes: {tuple: [3, 2]}}
  svm:
    pipeline:
      - {class: sklearn.preprocessing.FunctionTransformer, params: {func: {function: numpy.tanh}}}
      - sklearn.svm.SVC
    sample: {C: {loguniform: [0.1, 10]}, degree: {randint: [2, 3]}, tol: {uniform: [5, 6]}}
    n: 8
select: {race: {scheme: {kfold: 4}, first: 2}}
estimate: {bootstrap: {n: 2, scheme: {holdout: 0.3}}}
loss: [roc_auc, {costs: [[0, 1], [5, 0]]},
  {score: sklearn.metrics.matthews_corrcoef, greater_is_better: true}]
rule: {tolerance: 0.02}
seed: 3
store: out
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("workflow")
    X, y = make_classification(60, 4, random_state=0)
    pd.DataFrame(X, columns=list("abcd")).assign(label=np.where(y, "yes", "no")).to_csv(
        made / "table.csv", index=False
    )
    return made


def workflow_of(text, folder):
    return build_workflow(parse_document(text, "study.yaml"), folder / "study.yaml")


def test_a_workflow_mirrors_the_python_arguments(folder):
    workflow = workflow_of(FULL, folder)
    study = workflow.plans()[0].study
    assert workflow.execution.store == str(folder / "out")
    assert (study.pruning, study.rule) == (rg.Race(rg.KFold(4), first=2), rg.Tolerance(0.02))
    assert study.estimate == rg.Bootstrap(2, rg.Holdout(0.3))
    assert [loss.name for loss in study.losses] == ["roc_auc", "cost", "matthews_corrcoef"]
    assert study.table.truth.class_names[study.table.truth.positive] == "no"
    assert workflow.models["linear"].grid == {"C": [0.001, 0.01, 0.1, 1, 10]}
    net = study.candidates.first_recipe("net").estimator[-1]
    assert (net.alpha, net.hidden_layer_sizes) == (0.001, (3, 2))
    drawn = pd.DataFrame([each.params for each in study.candidates.all if each.model == "svm"])
    assert (len(drawn), set(drawn["degree"])) == (8, {2, 3})
    assert drawn["tol"].between(5, 6).all()


def test_a_test_set_is_read_as_the_data_is_and_classes_may_lie_beside_the_file(folder):
    (folder / "beside.py").write_text(
        "from sklearn.naive_bayes import GaussianNB\nclass Mine(GaussianNB): pass"
    )
    text = b"data: {path: table.csv, target: label, drop: d}\nmodels: [beside.Mine]\n"
    (plan,) = workflow_of(text + b"estimate: {holdout: {data: table.csv}}", folder).plans()
    assert (plan.study.table.source.shape, plan.study.candidates.models) == ((120, 3), ["Mine"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"seed:", b"sead:", "sead is not a known key. Did you mean 'seed'"),
        (b"seed: 3", b"seed: true", "seed must be a whole number; got True"),
        (b"seed: 3", b"seed: 3\nseed: 4", "line 22.*duplicate key"),
        (b"target:", b"traget:", "data.traget is not a known key. Did you mean 'target'"),
        (b"target: label", b"target: lable", "data: target .* Did you mean 'label'"),
        (b"preset: linear", b"preset: liner", "models.linear .* Did you mean 'linear'"),
        (b"{alpha:", b"{alpah:", "models.net.params.alpah .* Did you mean 'alpha'"),
        (b"svm.SVC", b"svm.SVCC", r"models.svm.pipeline.1.class .* Did you mean 'SVC'"),
        (b"[0.1, 10]", b"[0, 10]", r"models.svm.sample.C.loguniform must be \[low, high\]"),
        (b"{kfold: 4}", b"{kfolds: 4}", "select.race.scheme .* Did you mean 'kfold'"),
        (b"{kfold: 4}", b"{kfold: 1}", "select.race.scheme.kfold: KFold's k must be"),
        (b"roc_auc", b"rocauc", r"loss\[0\] .* Did you mean 'roc_auc'"),
        (b"store: out", b"store: !!python/name:os.getcwd", "valid YAML"),
        (b"store: out", b"store: &a [*a]", "must follow its anchor's end"),
    ],
)
def test_a_mistake_is_named_by_its_key(folder, old, new, message):
    with pytest.raises(rg.InputError, match=message):
        workflow_of(FULL.replace(old, new), folder).plans()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_workflow_saved_on_windows_is_the_same(folder, encoding):
    (folder / "study.yaml").write_bytes(FULL.decode().replace("\n", "\r\n").encode(encoding))
    assert load_workflow(folder / "study.yaml").text == workflow_of(FULL, folder).text


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


RAW = parse_document(FULL, "study.yaml")
WORDS = st.sampled_from(sorted({key for path in places(RAW) for key in path if isinstance(key, str)}))
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 12)
    | st.floats()
    | st.dates()
    | WORDS
    | st.text("ab ", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.integers(0, 1), inner, max_size=2),
    max_leaves=4,
)


def study_or_input_error(make):
    try:
        return len(make().plans()[0].index.splits) > 0
    except rg.InputError as error:
        return bool(str(error))


@pytest.mark.slow
@settings(max_examples=200)
@given(st.sampled_from(list(places(RAW))[1:]), VALUES)
def test_any_value_anywhere_gives_a_study_or_an_input_error(folder, path, value):
    holder = raw = copy.deepcopy(RAW)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    assert study_or_input_error(lambda: build_workflow(raw, folder / "study.yaml"))


@pytest.mark.slow
@settings(max_examples=100)
@given(
    st.integers(0, len(FULL)),
    st.binary(max_size=3) | st.text("{}[]:,&*!-?<\n\t ", max_size=4).map(str.encode),
)
def test_any_stray_bytes_give_a_study_or_an_input_error(folder, place, stray):
    assert study_or_input_error(lambda: workflow_of(FULL[:place] + stray + FULL[place:], folder))


ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 35)
)
AXES = ", ".join(f"{name}: {{linspace: [1, 2, 1000]}}" for name in ("C", "gamma", "tol", "coef0"))
HUGE_GRID = "data: {path: table.csv, target: label}\nmodels: {a: {preset: svm, grid: {" + AXES + "}}}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (ALIASES, "RISKGRAPH_MAX_WORKFLOW_VALUES"),
        ("a: " + "[" * 100_000, "RISKGRAPH_MAX_WORKFLOW_DEPTH"),
        ("# " + "x" * 2_000_000, "RISKGRAPH_MAX_WORKFLOW_BYTES"),
        (HUGE_GRID, "max_fits"),
        ("data: {path: table.csv, target: label, max_gb: 1e-6}", "max_gb"),
    ],
    ids=["aliases", "nesting", "size", "plan", "data"],
)
def test_past_a_limit_the_refusal_needs_little_memory_or_time(folder, text, limit):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    (folder / "large.yaml").write_text(text)
    command = [sys.executable, "-m", "riskgraph", "run", str(folder / "large.yaml")]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert (result.returncode, limit in result.stderr) == (2, True), result.stderr


def test_a_limit_can_be_raised(monkeypatch):
    deep = b"[" * 50 + b"]" * 50
    with pytest.raises(rg.InputError, match="at most 40 levels"):
        parse_document(deep, "deep.yaml")
    monkeypatch.setenv("RISKGRAPH_MAX_WORKFLOW_DEPTH", "50")
    assert str(parse_document(deep, "deep.yaml")) == deep.decode()
