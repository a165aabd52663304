# Why is the model wrong, and what would help? On a problem whose truth is known.
data: {problem: {friedman: {inputs: 10, noise: 1}}, rows: 300}
models:
  ridge: sklearn.linear_model.Ridge
  tree: {class: sklearn.tree.DecisionTreeRegressor, grid: {max_leaf_nodes: [2, 8, 32, 128]}}
  boosting:
    class: sklearn.ensemble.GradientBoostingRegressor
    params: {learning_rate: 0.3}
    stages: {iterations: 40, every: 5, patience: 10}
select: holdout
estimate: {kfold: 5}
diagnostics:
  learning_curve: {models: [ridge, tree], sizes: [0.25, 0.5, 1.0]}
  capacity_curve:
    - {model: tree}
    - {model: ridge, inputs: [1, 2, 3, 4, 5, 7, 10]}
  bias_variance: {models: [ridge, tree], samples: 30, test_rows: 500}
store: ../results/diagnostics
