# With several replicas of agent_run, all spans of a trace must reach the same one. This
# tier takes OTLP from anywhere and partitions it by trace id. The replicas are
# examples/fleet-kafka/processor.yaml, and each has a state folder of its own.
receivers:
  otlp:
    protocols:
      http: {endpoint: "127.0.0.1:4318"}

exporters:
  kafka:
    brokers: ["127.0.0.1:9092"]
    traces: {topic: agent_events}
    partition_traces_by_id: true
    # A sender hears of success only once the broker has its spans.
    producer: {required_acks: -1}
    sending_queue: {enabled: false}

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [kafka]
