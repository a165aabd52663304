apiVersion: batch/v1
kind: CronJob
metadata:
  name: riskgraph-nightly
spec:
  schedule: "17 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 43200
  failedJobsHistoryLimit: 7
  jobTemplate:
    spec:
      activeDeadlineSeconds: 72000
      backoffLimit: 2
      podFailurePolicy:
        rules:
          # Bad input and an alarm are answers, which a retry would only repeat.
          - action: FailJob
            onExitCodes: {containerName: nightly, operator: In, values: [2, 3]}
      template:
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
            - name: nightly
              image: riskgraph:local
              args: [nightly, /study/nightly.yaml]
              env:
                - {name: HOME, value: /tmp}
              envFrom:
                - secretRef: {name: riskgraph-bucket, optional: true}
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: study, mountPath: /study}
                - {name: scratch, mountPath: /tmp}
          volumes:
            - name: study
              persistentVolumeClaim: {claimName: riskgraph-study}
            - name: scratch
              emptyDir: {}
