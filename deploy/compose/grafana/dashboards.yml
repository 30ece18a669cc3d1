apiVersion: 1
providers:
  - name: streamad
    type: file
    options: {path: /etc/grafana/dashboards}
