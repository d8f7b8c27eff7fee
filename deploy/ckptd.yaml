# ckptd on every node. docs/kubernetes.md says what each privilege is for.
apiVersion: v1
kind: Namespace
metadata:
  name: ckptd
  labels:
    # No stricter level admits hostPID, a hostPath or these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ckptd
  namespace: ckptd
data:
  ckptd.ini: |
    [daemon]
    # With "observe", ckptd only measures.
    policy = adaptive
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ckptd
  namespace: ckptd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ckptd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ckptd
      annotations:
        kubectl.kubernetes.io/default-container: ckptd
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      hostPID: true
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 19187
        runAsGroup: 19187
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The kubelet makes a hostPath as root, and fsGroup does not apply to one.
        - name: directories
          image: ckptd:0.1.0
          command: [chown, "19187:19187", /run/ckptd, /var/lib/ckptd]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          volumeMounts:
            - {name: sockets, mountPath: /run/ckptd}
            - {name: state, mountPath: /var/lib/ckptd}
      containers:
        - name: ckptd
          image: ckptd:0.1.0
          command: [ckptd]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The default profile logs a denial for each of the node's processes that ckptd lists.
            appArmorProfile:
              type: Unconfined
            # The image's ckptd has the same four, and does not start without them.
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH]
          # No limit on CPU: a checkpointer gives up on a daemon that is half a second late.
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          startupProbe:
            exec:
              command: [ckptctl, status]
            periodSeconds: 2
            timeoutSeconds: 15
            failureThreshold: 60
          livenessProbe:
            exec:
              command: [ckptctl, status]
            periodSeconds: 15
            timeoutSeconds: 15
            failureThreshold: 2
          volumeMounts:
            - {name: sockets, mountPath: /run/ckptd}
            - {name: state, mountPath: /var/lib/ckptd}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: configuration, mountPath: /etc/ckptd, readOnly: true}
        - name: exporter
          image: ckptd:0.1.0
          command: [ckptd-exporter, --listen, "0.0.0.0:19187"]
          ports:
            - {name: metrics, containerPort: 19187}
          securityContext:
            # Another user than the daemon's, which could pause it. The group may only look.
            # Not nobody, whose processes it could signal in the node's PID namespace.
            runAsUser: 19188
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 128Mi}
          livenessProbe:
            tcpSocket: {port: metrics}
          volumeMounts:
            - {name: sockets, mountPath: /run/ckptd, readOnly: true}
      volumes:
        - name: sockets
          hostPath: {path: /run/ckptd, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/ckptd, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: configuration
          configMap: {name: ckptd}
