# Which model tells malignant tumours from benign ones best? Double cross-validation, by ROC AUC.
data: {path: data/tumours.csv, target: diagnosis, positive: malignant}
models:
  baseline: baseline
  linear: linear
  tree: tree
  svm:
    pipeline:
      scale: sklearn.preprocessing.StandardScaler
      svc: sklearn.svm.SVC
    sample:
      C: {loguniform: [0.1, 100]}
      gamma: {loguniform: [1e-4, 1e-1]}
    n: 8
loss: [roc_auc, zero_one]
store: ../results/tumours
