# With no target, the models are densities, scored by the log loss of rows that they have not seen.
data: {path: data/parcels.csv, task: density}
models: [gaussian, mixture, kde]
select: same_folds
estimate: {kfold: 5}
store: ../results/parcels
