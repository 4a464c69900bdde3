# Adds agent_run to a distribution of your own. Run from this folder:
#   go run go.opentelemetry.io/collector/cmd/builder@v0.165.0 --config builder-config.yaml
dist:
  name: otelcol-own
  output_path: .build

receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/receiver/kafkareceiver v0.165.0

processors:
  # This entry is all that is new. `path` is your checkout of Runstitch;
  # docs/install.md shows how to name it by a git URL instead.
  - gomod: github.com/runstitch/runstitch v0.0.0
    import: github.com/runstitch/runstitch/processor/agentrunprocessor
    path: ../..
  - gomod: go.opentelemetry.io/collector/processor/batchprocessor v0.165.0

exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter v0.165.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/kafkaexporter v0.165.0

extensions:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage v0.165.0
