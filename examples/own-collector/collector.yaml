# agent_run in a pipeline that you already have. It goes first: behind `batch` a sender
# would be answered before its spans are counted and saved, and behind a sampler, a filter
# or a normaliser the counts would be of what is left.
extensions:
  file_storage:
    directory: runstitch-data
    create_directory: true
    directory_permissions: "0700"
    fsync: true

receivers:
  otlp:
    protocols:
      http: {endpoint: "127.0.0.1:4318"}

processors:
  agent_run:
    storage: file_storage
    budgets:
      default: {tool_calls: 50, tokens: 500k, action: report}
  batch:
  # A tail sampler can then keep every run that went wrong. Its wait must cover your
  # longest run, or its decision cache the spans that come after the decision.
  # tail_sampling:
  #   decision_wait: 5m
  #   policies:
  #     - {name: over-budget, type: boolean_attribute, boolean_attribute: {key: runstitch.budget.exhausted, value: true}}
  #     - {name: ended-badly, type: string_attribute, string_attribute: {key: runstitch.run.state, values: [failed, interrupted]}}
  #     - {name: the-rest, type: probabilistic, probabilistic: {sampling_percentage: 10}}

exporters:
  otlp_grpc:
    endpoint: 127.0.0.1:4317
    tls: {insecure: true}

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [agent_run, batch] # With the sampler: [agent_run, tail_sampling, batch]
      exporters: [otlp_grpc]
