# The second tier: stitches the events in Kafka, and writes records and traces. It needs the full distribution.
#   RUNSTITCH_POSTGRES=postgres://... otelcol-runstitch --config processor.yaml
extensions:
  file_storage:
    directory: runstitch-data
    create_directory: true
    directory_permissions: "0700"
    fsync: true
    recreate: true

receivers:
  kafka:
    brokers: [127.0.0.1:9092]
    traces: {topics: [agent_events]}
    group_id: runstitch
    initial_offset: earliest
    # An offset is committed only when its events are on this processor's disk.
    message_marking: {after: true, on_permanent_error: true}
    error_backoff: {enabled: true, initial_interval: 200ms, max_interval: 10s, multiplier: 2, max_elapsed_time: 0}

processors:
  agent_run:
    storage: file_storage
    budgets:
      # No verdict can travel back through Kafka.
      default: {tool_calls: 50, duration: 10m, action: report}

exporters:
  run_record:
    postgres:
      dsn: ${env:RUNSTITCH_POSTGRES}
    http: {endpoint: 127.0.0.1:4381}
    # A queue on disk for each exporter, so that one which is down loses nothing and holds up no other.
    retry_on_failure: &retry {initial_interval: 1s, max_interval: 10s, max_elapsed_time: 0}
    sending_queue: {enabled: true, storage: file_storage, wait_for_result: false, sizer: bytes, queue_size: 1000000000}
  otlp_grpc/traces:
    endpoint: 127.0.0.1:4317
    tls: {insecure: true}
    retry_on_failure: *retry
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1000000000
      # Below the 4 MiB that a gRPC server takes by default.
      batch: {sizer: bytes, min_size: 0, max_size: 3000000, flush_timeout: 200ms}

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [kafka]
      processors: [agent_run]
      exporters: [run_record, otlp_grpc/traces]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus: {host: 127.0.0.1, port: 8888, without_scope_info: true, without_type_suffix: true, without_units: true}
