# pod.yaml completes the pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamad-worker
spec:
  replicas: 2
  selector:
    matchLabels: &labels {app.kubernetes.io/name: streamad, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: streamad
          args: [run]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}  # any worker may have to retrain
