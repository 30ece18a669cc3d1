apiVersion: batch/v1
kind: CronJob
metadata:
  name: streamad-retrain
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 3000
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: streamad
              image: streamad
              args: [retrain]
              env:
                - {name: OMP_NUM_THREADS, value: "2"}
              envFrom:
                - secretRef: {name: streamad}
              resources:
                requests: {cpu: "2", memory: 2Gi}
                limits: {memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: settings, mountPath: /data, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: settings, configMap: {name: streamad}}
            - {name: tmp, emptyDir: {}}
