apiVersion: 1
providers:
  - name: Ropewalk
    folder: Ropewalk
    type: file
    options:
      path: /etc/grafana/dashboards
