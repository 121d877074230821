# For the console and the admin API.
apiVersion: v1
kind: Service
metadata:
  name: pin-stream
spec:
  # An outage makes every worker unready, just when the console is needed.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/component: worker }
  ports: [{ name: http, port: 9464, targetPort: http }]
