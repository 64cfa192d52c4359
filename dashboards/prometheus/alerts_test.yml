# For `promtool test rules`. In each test, sweep "bad" must alert and sweep "good" must not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'ropewalk_progress_timestamp_seconds{sweep="bad"}', values: 0x40}
      - {series: 'ropewalk_sweep_state{sweep="bad", state="running"}', values: 1x40}
      - {series: 'ropewalk_progress_timestamp_seconds{sweep="good"}', values: 0+60x40}
      - {series: 'ropewalk_sweep_state{sweep="good", state="running"}', values: 1x40}
      - {series: 'ropewalk_progress_timestamp_seconds{sweep="finished"}', values: 0x40}
      - {series: 'ropewalk_sweep_state{sweep="finished", state="running"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 25m, alertname: RopewalkSweepStalled}
      - eval_time: 35m
        alertname: RopewalkSweepStalled
        exp_alerts:
          - exp_labels: {sweep: bad, severity: warning}
            exp_annotations: {summary: No job of bad has advanced for 30 minutes.}
  - interval: 1m
    input_series:
      - {series: 'ropewalk_heartbeat_timestamp_seconds{sweep="bad"}', values: 0x10}
      - {series: 'ropewalk_coordinator_expected{sweep="bad"}', values: 1x10}
      - {series: 'ropewalk_heartbeat_timestamp_seconds{sweep="good"}', values: 0x10}
      - {series: 'ropewalk_coordinator_expected{sweep="good"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: RopewalkCoordinatorSilent}
      - eval_time: 7m
        alertname: RopewalkCoordinatorSilent
        exp_alerts:
          - exp_labels: {sweep: bad, severity: critical}
            exp_annotations: {summary: The coordinator of bad has been silent for 5 minutes.}
  - interval: 1m
    input_series:
      - {series: 'ropewalk_jobs{sweep="bad", status="failed"}', values: 0 2x30}
      - {series: 'ropewalk_jobs{sweep="good", status="failed"}', values: 0x30}
      - {series: 'ropewalk_jobs{sweep="bad", status="diverged"}', values: 0 1x30}
      - {series: 'ropewalk_jobs{sweep="good", status="diverged"}', values: 3x30}
    alert_rule_test:
      - eval_time: 5m
        alertname: RopewalkJobsFailing
        exp_alerts:
          - exp_labels: {sweep: bad, severity: warning}
            exp_annotations: {summary: "Failed jobs in bad: 2."}
      - eval_time: 5m
        alertname: RopewalkDivergence
        exp_alerts:
          - exp_labels: {sweep: bad, severity: info}
            exp_annotations: {summary: A model of bad has diverged.}
      - {eval_time: 25m, alertname: RopewalkDivergence}
  - interval: 1m
    input_series:
      - {series: 'up{job="ropewalk", instance="bad"}', values: 1 0x10}
      - {series: 'up{job="ropewalk", instance="good"}', values: 1 0 0 1x8}
    alert_rule_test:
      - {eval_time: 4m, alertname: RopewalkExporterDown}
      - eval_time: 7m
        alertname: RopewalkExporterDown
        exp_alerts:
          - exp_labels: {job: ropewalk, instance: bad, severity: critical}
            exp_annotations: {summary: The exporter at bad has not answered for 5 minutes.}
