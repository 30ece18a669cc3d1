# What the pods of both Deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 60  # a worker delivers what it holds, and commits
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: streamad
          image: streamad
          env:
            - {name: OMP_NUM_THREADS, value: "1"}  # or torch starts one for each core of the node
          envFrom:
            - secretRef: {name: streamad}
          ports:
            - {name: http, containerPort: 8470}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 18
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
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
