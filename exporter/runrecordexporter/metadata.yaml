type: run_record
display_name: Run Record Exporter
description: Stores the execution records of agent runs in SQLite or PostgreSQL, and serves them as a JSON API and as web pages.

sending_queue:
  support: has_overrides
  rationale: The caller forgets its spans once it hears of success, so success must mean that they are on disk.
  overrides:
    enabled: false
    batch:
      enabled: false

status:
  class: exporter
  stability:
    alpha: [traces, logs]
  disable_codecov_badge: true

tests:
  # It would open the database in the user's data folder. exporter_test.go
  # covers the lifecycle with a temporary one.
  skip_lifecycle: true
