apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [job.yaml]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: streamad-worker
      spec:
        template:
          spec:
            containers:
              - name: streamad
                env:
                  - {name: STREAMAD_RETRAIN__AUTOMATIC, value: "false"}
