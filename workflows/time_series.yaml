# Each four weeks are predicted by a fit to the days before them, with the candidate that had done best so far.
data: {path: data/sales.csv, target: sales, time: date}
models:
  baseline: baseline
  linear: linear
  boosting: {preset: boosting, grid: {max_iter: [10, 30, 100, 200], max_depth: [2]}}
select: same_folds
estimate: {sequential: {every: 28D, start: 2024-07-01}}
loss: [absolute, rmse]
store: ../results/sales
