apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: streamad
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: streamad, app.kubernetes.io/component: worker}
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: {name: streamad, key: STREAMAD_REVIEW__TOKEN}
