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
        - name: chat
          path_prefix: /
          agent: stockroom
          upstream: {endpoint: "http://127.0.0.1:3000"}
          gated_tools: [none]
          # Adds data-runstitch parts, with the run's id and budget notices.
          notices: true
          # A page reload neither ends the run nor frees it from its budget.
          on_disconnect: follow
    push:
      endpoint: 127.0.0.1:4382
      agent: stockroom

processors:
  agent_run:
    storage: file_storage
    budgets:
      # The page's picker can tighten these, and never loosen them.
      default: {tool_calls: 25, duration: 2m, action: stop}

exporters:
  run_record:
    sqlite: {path: runstitch-data/runs.db}
    http: {endpoint: 127.0.0.1:4381}

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [agent_stream]
      processors: [agent_run]
      exporters: [run_record]
    logs:
      receivers: [agent_stream]
      exporters: [run_record]
  telemetry:
    logs: {level: warn}
    metrics: {level: none}
