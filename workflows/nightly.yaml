# Run this each night, as rows are added: riskgraph nightly workflows/nightly.yaml
# The first night pins its winner as deployed; `riskgraph promote` pins a later one. See docs/nightly.md.
data: {path: data/sales.csv, target: sales, time: date}
models:
  baseline: baseline
  ridge: {preset: linear, grid: {alpha: [0.1, 10]}}
select: same_folds
# Blocks that are anchored in time keep their fits, so a night pays only for what is new.
estimate: {sequential: {every: 28D, start: 2024-10-01}}
loss: absolute
store: ../results/nightly
nightly:
  margin: 3 # sales a day, above the promoted risk
  stale_after: 3D
  keep_runs: 90
  # on_alarm: [mail, -s, "sales model", me@example.org]
