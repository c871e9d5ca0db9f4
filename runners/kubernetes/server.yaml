# The server, in the cluster whose cards it uses. Apply access.yaml first; see docs/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: npuci-server}
data:
  server.yaml: |
    version: 1
    listen: 0.0.0.0:8010
    url: https://ci.example.org
    repos:
      ops:
        clone: https://git.example.org/acme/ops.git
        forge: gitea
        api_url: https://git.example.org
        repo: acme/ops
        token_env: OPS_TOKEN
        webhook_secret_env: OPS_SECRET
    pools:
      atlas-a2:
        device: ascend
        images: ["registry.example.org/cann:*"] # with a list, no step runs in the server's own pod, except a `gate`
        kubernetes: {resource: huawei.com/Ascend910}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: npuci-server}
spec:
  accessModes: [ReadWriteOnce] # a disk: SQLite needs locks that work
  resources: {requests: {storage: 200Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: npuci-server}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: npuci-server}}
  template:
    metadata: {labels: {app: npuci-server}}
    spec:
      serviceAccountName: npuci
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: registry.example.org/npuci-server:latest # from the Dockerfile beside this file
          # A ConfigMap's files are links into a folder of their own, so the settings are copied.
          command: [sh, -ec, "mkdir -p server; cp /etc/npuci/server.yaml server/; exec npuci serve --dir server"]
          workingDir: /var/lib/npuci
          env: [{name: HOME, value: /var/lib/npuci}]
          envFrom: [{secretRef: {name: npuci-server}}]
          ports: [{containerPort: 8010}]
          readinessProbe: {httpGet: {path: /healthz, port: 8010}}
          resources: {requests: {cpu: "1", memory: 2Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: home, mountPath: /var/lib/npuci}
            - {name: settings, mountPath: /etc/npuci}
      volumes:
        - {name: home, persistentVolumeClaim: {claimName: npuci-server}}
        - {name: settings, configMap: {name: npuci-server}}
---
apiVersion: v1
kind: Service
metadata: {name: npuci-server}
spec:
  selector: {app: npuci-server}
  ports: [{port: 8010}]
