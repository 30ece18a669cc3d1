apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: batch/v1
      kind: CronJob
      metadata:
        name: streamad-retrain
      spec:
        jobTemplate:
          spec:
            template:
              spec:
                tolerations:
                  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
                containers:
                  - name: streamad
                    image: streamad-cuda
                    env:
                      # "auto" would hide a missing driver by training on the CPU.
                      - {name: STREAMAD_MODEL__DEVICE, value: cuda}
                    resources:
                      limits: {nvidia.com/gpu: 1}
