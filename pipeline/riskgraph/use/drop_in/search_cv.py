"""The two search classes, with scikit-learn's signatures."""

from typing import Any

import numpy as np
from sklearn import model_selection

from riskgraph.describe.models.search import Params
from riskgraph.use.drop_in.searching import SearchingMixin


class GridSearchCV(SearchingMixin, model_selection.GridSearchCV):
    """scikit-learn's `GridSearchCV`, with riskgraph's shared work, cache and cluster.

    The arguments and results are scikit-learn's. A search that riskgraph cannot score exactly is made by
    scikit-learn, with a warning that says why.

    Parameters
    ----------
    estimator : estimator
        An estimator or a pipeline.
    param_grid : dict of lists, or a list of such dicts
        The values of each parameter.
    scoring : str, callable, list, tuple or dict, optional
        One scorer or several. By default, the estimator's `score`.
    n_jobs : int, optional
        The most processes to fit in, if there is no `client`. By default all cores, once that pays.
    refit : bool, str or callable, default True
        Whether to fit the best candidate on all rows; or the scorer, or a function, that picks it.
    cv : int, splitter or iterable, optional
        By default 5 folds, unshuffled, and stratified for a classifier.
    verbose : int, default 0
        Above 0, shows progress, and prints scikit-learn's lines once the fits are made.
    pre_dispatch : int or str, default "2*n_jobs"
        Used only where scikit-learn makes the search itself.
    error_score : "raise" or number, default numpy.nan
        The score of a fit that fails.
    return_train_score : bool, default False
        Also score each fit on its training rows.
    store : str or path, optional
        A folder or URL for the run and the fit cache.
    client : Dask Client, cluster or address, optional
        Where the fits run. A clone shares it. A pickle keeps only an address.

    Attributes
    ----------
    run_ : Run or None
        The search as a riskgraph run, or None if scikit-learn made it. All the other attributes, such as
        `cv_results_` and `best_estimator_`, are scikit-learn's.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> search = rg.GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [5, 99]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'n_neighbors': 5}
    >>> search.run_.counts.fits
    11
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: Any = np.nan,
        return_train_score: bool = False,
        store: Any = None,
        client: Any = None,
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.store, self.client = store, client

    def _draw_settings(self) -> list[Params]:
        return list(model_selection.ParameterGrid(self.param_grid))


class RandomizedSearchCV(SearchingMixin, model_selection.RandomizedSearchCV):
    """scikit-learn's `RandomizedSearchCV`, with riskgraph's shared work, cache and cluster.

    The arguments and results are scikit-learn's. A search that riskgraph cannot score exactly is made by
    scikit-learn, with a warning that says why.

    Parameters
    ----------
    estimator : estimator
        An estimator or a pipeline.
    param_distributions : dict, or a list of dicts
        For each parameter, a list of values or a SciPy distribution.
    n_iter : int, default 10
        How many candidates to draw.
    scoring : str, callable, list, tuple or dict, optional
        One scorer or several. By default, the estimator's `score`.
    n_jobs : int, optional
        The most processes to fit in, if there is no `client`. By default all cores, once that pays.
    refit : bool, str or callable, default True
        Whether to fit the best candidate on all rows; or the scorer, or a function, that picks it.
    cv : int, splitter or iterable, optional
        By default 5 folds, unshuffled, and stratified for a classifier.
    verbose : int, default 0
        Above 0, shows progress, and prints scikit-learn's lines once the fits are made.
    pre_dispatch : int or str, default "2*n_jobs"
        Used only where scikit-learn makes the search itself.
    random_state : int or RandomState, optional
        Decides the candidates, which are those that scikit-learn draws.
    error_score : "raise" or number, default numpy.nan
        The score of a fit that fails.
    return_train_score : bool, default False
        Also score each fit on its training rows.
    store : str or path, optional
        A folder or URL for the run and the fit cache.
    client : Dask Client, cluster or address, optional
        Where the fits run. A clone shares it. A pickle keeps only an address.

    Attributes
    ----------
    run_ : Run or None
        The search as a riskgraph run, or None if scikit-learn made it. All the other attributes, such as
        `cv_results_` and `best_estimator_`, are scikit-learn's.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> space = {"n_neighbors": range(1, 50)}
    >>> search = rg.RandomizedSearchCV(KNeighborsClassifier(), space, n_iter=4, random_state=0)
    >>> search.fit(*load_iris(return_X_y=True)).cv_results_["mean_test_score"].shape
    (4,)
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        store: Any = None,
        client: Any = None,
    ) -> None:
        super().__init__(
            estimator,
            param_distributions,
            n_iter=n_iter,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            random_state=random_state,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.store, self.client = store, client

    def _draw_settings(self) -> list[Params]:
        space = self.param_distributions
        return list(model_selection.ParameterSampler(space, self.n_iter, random_state=self.random_state))
