apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: streamad-worker
spec:
  scaleTargetRef: {name: streamad-worker}
  minReplicaCount: 2  # never 0: it is the workers that report the lag
  maxReplicaCount: 8  # at most the source's partitions
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:  # slowly, since each change rebalances the group
        scaleUp: {stabilizationWindowSeconds: 120}
        scaleDown:
          stabilizationWindowSeconds: 900
          policies:
            - {type: Pods, value: 1, periodSeconds: 300}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        # During a rebalance, two workers may report one partition.
        query: sum(max by (partition) (streamad_lag_records{job="streamad"}))
        threshold: "50000"  # records of lag for each worker
