apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: pin-stream
spec:
  # The alerts and the dashboard select on job="pin-stream".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: { app.kubernetes.io/name: pin-stream, app.kubernetes.io/component: worker }
  podMetricsEndpoints: [{ port: http, path: /metrics, interval: 10s }]
