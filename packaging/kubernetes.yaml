# A replicated set of two nodes. It needs the secret `laterq`, with the keys `journal` and `token`.
# docs/guides/replication.md explains it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: laterq
spec:
  replicas: 2
  serviceName: laterq-nodes
  # A pod that starts may need a later one to lead, so no pod waits for an earlier one.
  podManagementPolicy: Parallel
  minReadySeconds: 30
  selector:
    matchLabels: {app.kubernetes.io/name: laterq}
  template:
    metadata:
      labels: {app.kubernetes.io/name: laterq}
    spec:
      # The links would be variables such as LATERQ_PORT, among laterq's own settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: laterq}
      containers:
        - name: laterq
          # Put in the name under which you pushed the image of `cargo xtask dist`.
          image: registry.example.com/laterq:VERSION
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: LATERQ_ADVERTISE
              value: http://$(POD_NAME).laterq-nodes:7460
            - name: LATERQ_JOURNAL
              valueFrom:
                secretKeyRef: {name: laterq, key: journal}
            - name: LATERQ_TOKEN
              valueFrom:
                secretKeyRef: {name: laterq, key: token}
          ports:
            - {name: http, containerPort: 7460}
          # A node answers nothing until it has caught up with its set. This allows an hour.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 1800
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # During a takeover, /readyz waits up to 5 seconds for the new leader.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 6
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
# The nodes' names for each other. A follower gets ready only once it has reached the leader.
apiVersion: v1
kind: Service
metadata:
  name: laterq-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: laterq}
  ports:
    - {name: http, port: 7460, targetPort: http}
---
# For clients.
apiVersion: v1
kind: Service
metadata:
  name: laterq
spec:
  selector: {app.kubernetes.io/name: laterq}
  ports:
    - {name: http, port: 7460, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: laterq
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: laterq}
