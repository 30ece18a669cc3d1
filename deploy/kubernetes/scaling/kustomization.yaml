apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scaled-object.yaml]
patches:
  # Otherwise each `kubectl apply` would overrule the scaler.
  - target: {kind: Deployment, name: streamad-worker}
    patch: |
      - {op: remove, path: /spec/replicas}
