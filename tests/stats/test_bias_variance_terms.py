import numpy as np
import pytest

from riskgraph.conclude.stats import bias_variance as bv
from riskgraph.errors import InputError

random = np.random.default_rng(0)
VALUES, MEAN, NOISE = random.normal(size=(9, 20)), random.normal(size=20), random.random(20)
CODES, Y = random.integers(3, size=(9, 20)), random.integers(3, size=20)
PROBABILITIES, WEIGHTS = random.dirichlet([1, 1, 1], 20), random.integers(4, size=20)
EXPECTED_ERRORS = 1 - PROBABILITIES[np.arange(20), CODES]
CASES = [
    (bv.squared, VALUES, [MEAN], (VALUES - MEAN) ** 2),
    (bv.squared_known, VALUES, [MEAN, NOISE], (VALUES - MEAN) ** 2 + NOISE),
    (bv.kohavi_wolpert, CODES, [Y], CODES != Y),
    (bv.kohavi_wolpert_known, CODES, [PROBABILITIES], EXPECTED_ERRORS),
    (bv.domingos, CODES, [Y], CODES != Y),
    (bv.domingos_known, CODES, [PROBABILITIES], EXPECTED_ERRORS),
]
CASE = ("kernel", "predictions", "truth", "losses")


@pytest.mark.parametrize(CASE, CASES)
def test_terms_add_up_to_the_measured_loss(kernel, predictions, truth, losses):
    terms = kernel(predictions, *truth, weights=WEIGHTS)
    risk = terms.pop("risk")
    by_fit = np.average(losses, axis=1, weights=WEIGHTS)
    np.testing.assert_allclose(sum(term.rows for term in terms.values()), losses.mean(axis=0), atol=1e-14)
    assert sum(term.mean for term in terms.values()) == pytest.approx(by_fit.mean())
    assert risk.mean == pytest.approx(by_fit.mean())
    assert risk.se == pytest.approx(
        by_fit.std(ddof=1) / 3, rel=0.15 if "domingos" in kernel.__name__ else 1e-9
    )


@pytest.mark.parametrize(CASE, CASES[:4])
def test_errors_are_those_of_a_plain_jackknife(kernel, predictions, truth, losses):
    parts = [kernel(np.delete(predictions, fit, axis=0), *truth, weights=WEIGHTS) for fit in range(9)]
    for name, term in kernel(predictions, *truth, weights=WEIGHTS).items():
        means = np.array([part[name].mean for part in parts])
        assert term.se == pytest.approx(np.sqrt(8 * means.var()), abs=1e-12)
        assert term.corrected == pytest.approx(9 * term.mean - 8 * means.mean())


def test_the_corrected_variance_is_the_unbiased_one():
    corrected = bv.squared(VALUES, MEAN)["variance"].corrected
    assert corrected == pytest.approx(VALUES.var(axis=0, ddof=1).mean())


def test_a_worked_example_of_three_classes():
    predictions = np.array([[0, 0, 0, 1, 2], [1, 1, 1, 0, 2]]).T
    domingos, kohavi = bv.domingos(predictions, [0, 0]), bv.kohavi_wolpert(predictions, [0, 0])
    assert domingos["bias_plus_noise"].rows.tolist() == [0, 1]
    assert domingos["variance"].rows == pytest.approx([0.4, -0.2])
    assert kohavi["variance"].rows == pytest.approx([0.28, 0.28])
    assert kohavi["bias2_plus_noise"].rows == pytest.approx([0.12, 0.52])


def test_the_bayes_model_has_only_the_residual_error():
    terms = bv.domingos_known([[1]] * 3, [[0.2, 0.8]])
    assert [term.mean for term in terms.values()] == pytest.approx([0.2, 0, 0, 0.2])
    assert bv.kohavi_wolpert_known([[1]] * 3, [[0.2, 0.8]])["noise"].mean == pytest.approx(0.16)


def test_errors_of_the_mode_match_its_spread_over_repeated_studies():
    random = np.random.default_rng(1)
    lean = np.linspace(-2, 2, 60)
    y = random.random(60) < 1 / (1 + np.exp(-lean))
    studies = [
        bv.domingos(lean + random.normal(size=(40, 60)) + random.normal(size=(40, 1)) > 0, y)
        for _ in range(60)
    ]
    for name in studies[0]:
        means, errors = np.array([study[name][1:3] for study in studies]).T
        assert 0.75 < errors.mean() / means.std(ddof=1) < 1.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bv.squared(VALUES[:2], MEAN), "at least 3 fits"),
        (lambda: bv.squared(VALUES.T, MEAN), "y's shape"),
        (lambda: bv.squared(VALUES * np.nan, MEAN), "must be finite"),
        (lambda: bv.squared(VALUES, MEAN, weights=np.zeros(20)), "not all zero"),
        (lambda: bv.squared(VALUES, MEAN, weights=np.full(20, np.nan)), "must be finite"),
        (lambda: bv.squared_known(VALUES, NOISE, MEAN), "variance must be at least 0"),
        (lambda: bv.domingos(CODES - 1, Y), "positions of classes"),
        (lambda: bv.domingos_known(CODES, PROBABILITIES[:, :2]), "at least 3 classes"),
        (lambda: bv.kohavi_wolpert_known(CODES, PROBABILITIES / 2), "sum to 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
