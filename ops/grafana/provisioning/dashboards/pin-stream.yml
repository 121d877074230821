apiVersion: 1
providers:
  - name: pin-stream
    type: file
    options: { path: /var/lib/grafana/dashboards }
