groups:
  - name: ropewalk
    rules:
      - alert: RopewalkSweepStalled
        expr: >-
          time() - ropewalk_progress_timestamp_seconds > 1800
          and on (instance, run, sweep) ropewalk_sweep_state{state="running"} == 1
        labels: {severity: warning}
        annotations:
          summary: "No job of {{ $labels.sweep }} has advanced for 30 minutes."
      - alert: RopewalkCoordinatorSilent
        expr: time() - ropewalk_heartbeat_timestamp_seconds > 300 and ropewalk_coordinator_expected == 1
        labels: {severity: critical}
        annotations:
          summary: "The coordinator of {{ $labels.sweep }} has been silent for 5 minutes."
      - alert: RopewalkJobsFailing
        expr: sum by (run, sweep) (ropewalk_jobs{status="failed"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Failed jobs in {{ $labels.sweep }}: {{ $value }}."
      - alert: RopewalkDivergence
        # Divergence is a result and stays in the database, so only new cases alert.
        expr: sum by (run, sweep) (delta(ropewalk_jobs{status="diverged"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "A model of {{ $labels.sweep }} has diverged."
      - alert: RopewalkExporterDown
        # Every other alert needs the exporter, and falls silent with it.
        expr: up{job="ropewalk"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The exporter at {{ $labels.instance }} has not answered for 5 minutes."
