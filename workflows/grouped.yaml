# Several visits for each patient. No patient is ever on both sides, so the risk is that for new patients.
data: {path: data/visits.csv, target: pressure, group: patient}
models: [baseline, linear, neighbours]
loss: absolute
store: ../results/visits
