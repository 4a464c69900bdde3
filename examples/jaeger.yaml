# An agent on port 8080 behind the proxy, with budgets, records, traces in Jaeger and metrics for Prometheus.
#   runstitch serve --config examples/jaeger.yaml
# In Jaeger, find the runs that hit a limit by the tag runstitch.budget.exhausted=true.
extensions:
  file_storage:
    directory: runstitch-data
    create_directory: true
    directory_permissions: "0700"
    fsync: true
    recreate: true

receivers:
  agent_stream:
    storage: file_storage
    proxy:
      endpoint: 127.0.0.1:4380
      routes:
        - name: default
          path_prefix: /
          agent: assistant
          upstream: {endpoint: "http://127.0.0.1:8080"}
    push:
      endpoint: 127.0.0.1:4382

processors:
  agent_run:
    storage: file_storage
    budgets:
      default: {tool_calls: 50, retries: 10, tokens: 500000, duration: 10m, action: stop}

exporters:
  run_record:
    sqlite: {path: runstitch-data/runs.db}
    http: {endpoint: 127.0.0.1:4381}
    trace_url: "http://127.0.0.1:16686/trace/{trace_id}"
    # A queue on disk for each exporter, so that one which is down loses nothing and holds up no other.
    retry_on_failure: &retry {initial_interval: 1s, max_interval: 10s, max_elapsed_time: 0}
    sending_queue: {enabled: true, storage: file_storage, wait_for_result: false, sizer: bytes, queue_size: 1000000000}
  otlp_grpc/jaeger:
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
      receivers: [agent_stream]
      processors: [agent_run]
      exporters: [run_record, otlp_grpc/jaeger]
    logs:
      receivers: [agent_stream]
      exporters: [run_record]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus: {host: 127.0.0.1, port: 8888, without_scope_info: true, without_type_suffix: true, without_units: true}
