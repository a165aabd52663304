# Dask's settings for a scheduler and its workers. Name this file in DASK_CONFIG.
distributed:
  comm:
    require-encryption: true
  nanny:
    pre-spawn-environ:
      # Dask's default makes the allocator return memory so eagerly that fits are slower.
      MALLOC_TRIM_THRESHOLD_: null
  scheduler:
    # A long fit that holds the interpreter's lock also stops its worker's heartbeat.
    worker-ttl: 6 hours
