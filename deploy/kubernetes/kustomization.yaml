# Kafka, PostgreSQL and the Secret `streamad` must exist; see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamad

resources: [worker.yaml, review.yaml]

components:
# - retrain     # retrain in a CronJob, and not in the workers
# - gpu         # with retrain: give that job a GPU
# - monitoring  # needs the Prometheus Operator
# - scaling     # with monitoring: add workers as the lag grows; needs KEDA

images:
  - {name: streamad, newName: registry.example.com/streamad, newTag: cpu}
  - {name: streamad-cuda, newName: registry.example.com/streamad, newTag: cuda}

# Its name holds a hash of the file, so a change of settings replaces the pods.
configMapGenerator:
  - {name: streamad, files: [streamad.toml]}

patches:
  - {path: pod.yaml, target: {kind: Deployment}}
