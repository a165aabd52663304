# The days until a relapse. Any other status means that the patient was censored on that day.
data:
  path: data/patients.csv
  target: days
  event: status
  positive: relapsed   # not needed for 1 and 0, or yes and no
  horizon: 1095        # survival curves are scored over three years
models: [baseline, linear]
select: same_folds
estimate: {kfold: 5}
loss: [concordance, integrated_brier]
store: ../results/patients
