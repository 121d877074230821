apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pin-stream
spec:
  maxUnavailable: 1
  # An outage makes every worker unready, which must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
