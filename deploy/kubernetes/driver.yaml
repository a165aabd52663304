# Runs a workflow whose data and store are in a bucket. A pod that takes another's place resumes its run.
apiVersion: batch/v1
kind: Job
metadata:
  name: riskgraph-driver
spec:
  backoffLimit: 10
  podFailurePolicy:
    rules:
      # A pod that was evicted or preempted has not failed, so it uses up no retry.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # Bad input would be just as bad on a retry.
      - action: FailJob
        onExitCodes: {containerName: driver, operator: In, values: [2]}
  template:
    metadata:
      labels: {riskgraph/role: driver}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driver
          image: riskgraph:local
          args: [run, /study/study.yaml, "--scheduler=tls://riskgraph-scheduler:8786"]
          env: [{name: RISKGRAPH_WAIT, value: "900"}]
          envFrom:
            - configMapRef: {name: riskgraph-dask}
            - secretRef: {name: riskgraph-bucket, optional: true}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            - {name: study, mountPath: /study, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: riskgraph-tls, defaultMode: 288}} # 0440
        - {name: scratch, emptyDir: {}}
        - {name: study, configMap: {name: riskgraph-study}}
