# A scheduler and its workers on a private network, and a driver. See README.md.
name: riskgraph

x-common: &common
  image: riskgraph:local
  # Your own ids, so that the key can be read and the results are yours.
  user: ${RISKGRAPH_USER:?Set RISKGRAPH_USER to your user and group ids, as in 1000:1000}
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  networks: [cluster]
  volumes: ["./tls:/tls:ro"]
  environment:
    DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/ca.pem
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/cert.pem
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/key.pem
    DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/cert.pem
    DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/key.pem
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /tls/cert.pem
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /tls/key.pem

services:
  scheduler:
    <<: *common
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    entrypoint: [dask, scheduler]
    command: [--protocol=tls, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:0"]

  worker:
    <<: *common
    restart: unless-stopped
    depends_on: [scheduler]
    entrypoint: [dask, worker]
    command:
      - tls://scheduler:8786
      - --nworkers=${WORKERS:-2}
      - --nthreads=1
      - --memory-limit=${WORKER_MEMORY:-4GiB}
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0

  driver:
    <<: *common
    profiles: [driver]
    depends_on: [worker]
    # Only the driver reads data and writes the store, so only it has a way out.
    networks: [cluster, default]
    volumes: ["./tls:/tls:ro", "${STUDY:-..}:/study"]

networks:
  cluster: {internal: true}
