# A proxy that reads its agent by mapping.yaml. From the repository's root:
#   runstitch serve --config examples/custom/collector.yaml
receivers:
  agent_stream:
    proxy:
      endpoint: 127.0.0.1:4380
      routes:
        - name: deployer
          upstream: {endpoint: "http://127.0.0.1:8080"}
          dialect: custom
          custom: ${file:examples/custom/mapping.yaml}

processors:
  agent_run:

exporters:
  run_record:
    sqlite: {path: runs.db}
    http: {endpoint: 127.0.0.1:4381}

service:
  pipelines:
    traces: {receivers: [agent_stream], processors: [agent_run], exporters: [run_record]}
    logs: {receivers: [agent_stream], exporters: [run_record]}
