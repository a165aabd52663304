# A scheduler and its workers, which only pods with a riskgraph/role label can reach. See ../README.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: riskgraph-dask
data:
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/ca.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/cert.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/key.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/cert.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/key.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /tls/cert.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /tls/key.pem
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: riskgraph
spec:
  podSelector:
    matchExpressions: [{key: riskgraph/role, operator: Exists}]
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: riskgraph/role, operator: Exists}]
---
apiVersion: v1
kind: Service
metadata:
  name: riskgraph-scheduler
spec:
  type: ClusterIP
  selector: {riskgraph/role: scheduler}
  ports: [{name: dask, port: 8786}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: riskgraph-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {riskgraph/role: scheduler}
  template:
    metadata:
      labels: {riskgraph/role: scheduler}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: riskgraph:local
          command: [dask, scheduler]
          args: [--protocol=tls, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:0"]
          envFrom: [{configMapRef: {name: riskgraph-dask}}]
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: tls, secret: {secretName: riskgraph-tls, defaultMode: 288}} # 0440
        - {name: scratch, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: riskgraph-worker
spec:
  replicas: 4
  strategy: {type: Recreate}
  selector:
    matchLabels: {riskgraph/role: worker}
  template:
    metadata:
      labels: {riskgraph/role: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: riskgraph:local
          command: [dask, worker]
          args:
            - tls://riskgraph-scheduler:8786
            - --nthreads=1
            # Below the pod's limit, so that a fit that takes too much is stopped before the pod is.
            - --memory-limit=3GiB
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          envFrom:
            - configMapRef: {name: riskgraph-dask}
            # For submitted studies only, whose driver runs beside a worker:
            # - secretRef: {name: riskgraph-bucket}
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
      volumes:
        - {name: tls, secret: {secretName: riskgraph-tls, defaultMode: 288}} # 0440
        - {name: scratch, emptyDir: {}}
