# The first tier: reads streams and writes their events to Kafka. It needs the full distribution.
#   otelcol-runstitch --config receiver.yaml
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

exporters:
  kafka:
    brokers: [127.0.0.1:9092]
    traces: {topic: agent_events}
    # All events of a run reach one processor.
    partition_traces_by_id: true
    producer: {required_acks: -1, compression: zstd}
    retry_on_failure: {initial_interval: 1s, max_interval: 10s, max_elapsed_time: 0}
    # A push is acknowledged once it is in this queue. One consumer keeps a run's events in order.
    sending_queue: {storage: file_storage, num_consumers: 1, sizer: bytes, queue_size: 1000000000}

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [agent_stream]
      exporters: [kafka]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus: {host: 127.0.0.1, port: 8888, without_scope_info: true, without_type_suffix: true, without_units: true}
