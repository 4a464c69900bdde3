# promtool test rules examples/prometheus/alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: the first exhaustion fires, and the alert ends again
    interval: 1m
    input_series:
      - {series: 'otelcol_process_uptime{job="j", instance="a"}', values: 600+60x20}
      - {series: 'otelcol_processor_agent_run_budget_crossings{job="j", instance="a", budget="tokens", status="exhausted"}', values: 0x4 1x15}
      - {series: 'otelcol_processor_agent_run_budget_crossings{job="j", instance="a", budget="retries", status="approaching"}', values: 0+1x20}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, job) (ALERTS{alertstate="firing"})', eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 5m, exp_samples: &exhausted [{labels: '{alertname="AgentBudgetExhausted", job="j"}', value: 1}]}
      - {expr: *firing, eval_time: 12m, exp_samples: []}

  - name: an exhaustion before the first scrape fires, also when a restart leaves the count the same
    interval: 1m
    input_series:
      - {series: 'otelcol_process_uptime{job="j", instance="a"}', values: 10+60x9 10+60x9}
      - {series: 'otelcol_processor_agent_run_budget_crossings{job="j", instance="a", budget="tokens", status="exhausted"}', values: 1x19}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m, exp_samples: *exhausted}
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 10m, exp_samples: *exhausted}

  - name: a shared quota warns before it is spent, and any quota when it refuses
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_agent_run_quota_use{job="j", per="all", every="day", measure="cost"}', values: 0.5x2 0.9x2 1.1x20}
      - {series: 'otelcol_processor_agent_run_quota_use{job="j", per="user", every="day", measure="cost"}', values: 0.9x25}
      - {series: 'otelcol_processor_agent_run_quota_refusals{job="j", per="all", every="day", measure="cost"}', values: 0x6 3x18}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="AgentQuotaNearlySpent", job="j"}', value: 1}]}
      - {expr: *firing, eval_time: 8m, exp_samples: [{labels: '{alertname="AgentQuotaExhausted", job="j"}', value: 1}]}
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: one request that escapes its limits fires
    interval: 1m
    input_series:
      - {series: 'otelcol_agent_stream_unenforced_requests{job="j", route="default", cause="unknown_dialect"}', values: 0x4 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="AgentLimitNotEnforced", job="j"}', value: 1}]}
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: interruptions fire only when they are both many and a large share
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_agent_run_runs{job="bad", state="interrupted"}', values: 0+1x30}
      - {series: 'otelcol_processor_agent_run_runs{job="bad", state="completed"}', values: 0+9x30}
      - {series: 'otelcol_processor_agent_run_runs{job="busy", state="interrupted"}', values: 0+1x30}
      - {series: 'otelcol_processor_agent_run_runs{job="busy", state="completed"}', values: 0+99x30}
      - {series: 'otelcol_processor_agent_run_runs{job="idle", state="interrupted"}', values: 0x9 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="AgentRunsInterrupted", job="bad"}', value: 1}]}

  - name: failures are weighed against successes alone
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_agent_run_calls{job="bad", outcome="failed"}', values: 0+1x30}
      - {series: 'otelcol_processor_agent_run_calls{job="bad", outcome="succeeded"}', values: 0+2x30}
      - {series: 'otelcol_processor_agent_run_calls{job="bad", outcome="returned"}', values: 0+50x30}
      - {series: 'otelcol_processor_agent_run_calls{job="good", outcome="failed"}', values: 0+1x30}
      - {series: 'otelcol_processor_agent_run_calls{job="good", outcome="succeeded"}', values: 0+9x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="AgentToolsFailing", job="bad"}', value: 1}]}

  - name: an approval fires while it waits
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_agent_run_oldest_pending_approval{job="j", instance="a"}', values: 0+60x35 0x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - {expr: *firing, eval_time: 31m, exp_samples: [{labels: '{alertname="AgentApprovalWaiting", job="j"}', value: 1}]}
      - {expr: *firing, eval_time: 38m, exp_samples: []}

  - name: a single drop fires, in the processor or the receiver, but not one from the live view
    interval: 1m
    input_series:
      - {series: 'otelcol_processor_agent_run_dropped{job="processor", instance="a", cause="outbox_full"}', values: 0x4 1x20}
      - {series: 'otelcol_agent_stream_dropped_events{job="receiver", instance="a", signal="traces"}', values: _x5 1x20}
      - {series: 'otelcol_agent_stream_dropped_events{job="live", instance="a", signal="logs"}', values: 0+1x25}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="AgentTelemetryDropped", job="processor"}', value: 1}
          - {labels: '{alertname="AgentTelemetryDropped", job="receiver"}', value: 1}
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: spans that an exporter gives up on or cannot queue fire, from the first one
    interval: 1m
    input_series:
      - {series: 'otelcol_exporter_send_failed_spans{job="first", instance="a", exporter="kafka"}', values: _x15 903x25}
      - {series: 'otelcol_exporter_send_failed_spans{job="again", instance="a", exporter="kafka"}', values: 5x14 6x25}
      - {series: 'otelcol_exporter_enqueue_failed_spans{job="full", instance="a", exporter="run_record"}', values: _x15 1x25}
      - {series: 'otelcol_exporter_enqueue_failed_spans{job="fuller", instance="a", exporter="run_record"}', values: 1x14 2x25}
      - {series: 'otelcol_exporter_send_failed_spans{job="fine", instance="a", exporter="kafka"}', values: 0x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="AgentSpansNotExported", job="first"}', value: 1}
          - {labels: '{alertname="AgentSpansNotExported", job="again"}', value: 1}
          - {labels: '{alertname="AgentSpansNotExported", job="full"}', value: 1}
          - {labels: '{alertname="AgentSpansNotExported", job="fuller"}', value: 1}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: a collector that is down fires
    interval: 1m
    input_series:
      - {series: 'up{job="runstitch", instance="a"}', values: 1 1 0 0 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="RunstitchDown", job="runstitch"}', value: 1}]}
