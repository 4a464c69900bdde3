# Traces in Tempo, and nothing else. Written from Tempo's documentation; not tried against a running Tempo.
#   runstitch serve --config examples/tempo.yaml
# In Grafana, find the runs that hit a limit with { span.runstitch.budget.exhausted = true }.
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
      # Tempo refuses the rest of a trace past 5 MB. A limit on calls keeps a looping run below that.
      default: {tool_calls: 1000, action: stop}

exporters:
  otlp_grpc/tempo:
    endpoint: 127.0.0.1:4317
    tls: {insecure: true}
    # For a Tempo with several tenants:
    # headers: {X-Scope-OrgID: my-tenant}
    retry_on_failure: {initial_interval: 1s, max_interval: 10s, max_elapsed_time: 0}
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
      exporters: [otlp_grpc/tempo]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus: {host: 127.0.0.1, port: 8888, without_scope_info: true, without_type_suffix: true, without_units: true}
