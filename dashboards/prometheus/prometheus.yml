global:
  scrape_interval: 5s
  evaluation_interval: 30s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: ropewalk
    static_configs:
      - targets: ["127.0.0.1:9877"]
