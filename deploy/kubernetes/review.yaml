# The review page has a pod of its own, which stays up while workers come and go.
# pod.yaml completes the pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamad-review
spec:
  selector:
    matchLabels: &labels {app.kubernetes.io/name: streamad, app.kubernetes.io/component: review}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: streamad
          args: [review]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 4Gi}  # a retrain that is asked for on the page runs here
---
apiVersion: v1
kind: Service
metadata:
  name: streamad-review
spec:
  selector: {app.kubernetes.io/name: streamad, app.kubernetes.io/component: review}
  ports:
    - {name: http, port: 8470, targetPort: http}
