# Three tags at once. For each tag's own figures, add `--by target` to `riskgraph show` or `compare`.
# Several columns of numbers are listed in the same way.
data: {path: data/tickets.csv, target: [billing, technical, urgent]}
models: [baseline, linear]
select: same_folds
estimate: {kfold: 5}
loss: [log, f1_micro, roc_auc]
store: ../results/tickets
