# Alerts on the collector's own metrics. docs/alerts.md explains each.
groups:
  - name: runstitch
    rules:
      - alert: AgentBudgetExhausted
        # increase() cannot see what came before the first scrape of a process, so a young one's count stands for itself.
        expr: |
          sum by (job, budget) (
            increase(otelcol_processor_agent_run_budget_crossings{status="exhausted"}[5m]) > 0
            or (otelcol_processor_agent_run_budget_crossings{status="exhausted"} > 0 and on (job, instance) otelcol_process_uptime < 300)
          )
        labels: {severity: warning}
        annotations:
          summary: A run exhausted its {{ $labels.budget }} budget in the last 5 minutes.
          description: List the runs with "runstitch runs --budget-status exhausted", or by the span attribute runstitch.budget.exhausted.

      - alert: AgentQuotaNearlySpent
        # One customer close to a cap is no incident, so this is only for quotas that many share.
        expr: max by (job, per, every, measure) (otelcol_processor_agent_run_quota_use{per=~"all|tenant|route|agent"}) >= 0.8 < 1
        labels: {severity: warning}
        annotations:
          summary: A quota on {{ $labels.measure }} per {{ $labels.per }} and {{ $labels.every }} is {{ $value | humanizePercentage }} used.
          description: The quotas page shows each allowance and when it renews.

      - alert: AgentQuotaExhausted
        expr: |
          sum by (job, per, every, measure) (
            increase(otelcol_processor_agent_run_quota_crossings{status="exhausted"}[5m]) > 0
            or increase(otelcol_processor_agent_run_quota_refusals[5m]) > 0
            or (otelcol_processor_agent_run_quota_crossings{status="exhausted"} > 0 and on (job, instance) otelcol_process_uptime < 300)
            or (otelcol_processor_agent_run_quota_refusals > 0 and on (job, instance) otelcol_process_uptime < 300)
          )
        labels: {severity: warning}
        annotations:
          summary: A run met a spent quota on {{ $labels.measure }} per {{ $labels.per }} and {{ $labels.every }} in the last 5 minutes.
          description: The quotas page shows whose allowance is spent, and when it renews.

      - alert: AgentLimitNotEnforced
        expr: |
          sum by (job, route, cause) (
            increase(otelcol_agent_stream_unenforced_requests[10m]) > 0
            or (otelcol_agent_stream_unenforced_requests > 0 and on (job, instance) otelcol_process_uptime < 600)
          )
        labels: {severity: critical}
        annotations:
          summary: Limits could not act on some requests of the route {{ $labels.route }} in the last 10 minutes ({{ $labels.cause }}).
          description: Those requests were forwarded unchecked. The overview page says what to do about each cause.

      - alert: AgentRunsInterrupted
        expr: |
          sum by (job) (increase(otelcol_processor_agent_run_runs{state="interrupted"}[15m])) >= 5
          and sum by (job) (increase(otelcol_processor_agent_run_runs{state="interrupted"}[15m]))
            > 0.05 * sum by (job) (increase(otelcol_processor_agent_run_runs[15m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of runs stopped with no ending in the last 15 minutes.
          description: An agent may be crashing, or something between it and the collector cuts streams.

      - alert: AgentToolsFailing
        # Only calls whose result says whether they worked are counted.
        expr: |
          sum by (job) (increase(otelcol_processor_agent_run_calls{outcome="failed"}[15m])) >= 5
          and sum by (job) (increase(otelcol_processor_agent_run_calls{outcome="failed"}[15m]))
            > 0.2 * sum by (job) (increase(otelcol_processor_agent_run_calls{outcome=~"succeeded|failed"}[15m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 20% of tool calls failed in the last 15 minutes.
          description: The overview page lists the tools that fail most.

      - alert: AgentApprovalWaiting
        expr: max by (job) (otelcol_processor_agent_run_oldest_pending_approval) > 30 * 60
        labels: {severity: info}
        annotations:
          summary: An approval has waited for {{ $value | humanizeDuration }}.
          description: The run list shows waiting runs first.

      - alert: AgentTelemetryDropped
        expr: |
          sum by (job, instance) (
            increase(otelcol_processor_agent_run_dropped[10m]) > 0
            or increase(otelcol_agent_stream_dropped_events{signal="traces"}[10m]) > 0
            or (otelcol_processor_agent_run_dropped > 0 and on (job, instance) otelcol_process_uptime < 600)
            # This one does not exist until its first drop.
            or (otelcol_agent_stream_dropped_events{signal="traces"} > 0 unless otelcol_agent_stream_dropped_events offset 10m)
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} dropped telemetry in the last 10 minutes."
          description: Conversations go on, but some records have gaps. The collector's log names the cause.

      - alert: AgentSpansNotExported
        # These series do not exist until their first failure.
        expr: |
          sum by (job, instance, exporter) (
            increase(otelcol_exporter_send_failed_spans[10m]) > 0
            or increase(otelcol_exporter_enqueue_failed_spans[10m]) > 0
            or (otelcol_exporter_send_failed_spans > 0 unless otelcol_exporter_send_failed_spans offset 10m)
            or (otelcol_exporter_enqueue_failed_spans > 0 unless otelcol_exporter_enqueue_failed_spans offset 10m)
          )
        labels: {severity: critical}
        annotations:
          summary: The exporter {{ $labels.exporter }} of {{ $labels.instance }} gave up on spans, or had no room for them, in the last 10 minutes.
          description: Its backend may lack runs or parts of them. The collector's log names the cause.

      - alert: RunstitchDown
        expr: up{job="runstitch"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so no other alert can fire for it."
