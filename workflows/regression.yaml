# The simplest candidate within one standard error of the best, then one honest look at a test set.
data: {path: data/diabetes.csv, target: progression, categorical: [sex]}
models:
  baseline: baseline
  ridge:
    preset: linear
    grid: {alpha: {geomspace: [0.01, 10000, 13]}}
    simplest: {alpha: high}
  neighbours: neighbours
select: {kfold: 10}
estimate: {holdout: 0.25}
rule: one_se
loss: [rmse, r2]
store: ../results/diabetes
