# An example of a server with the module. It needs a Secret "postgres" with the key "password".
#
# The node's /run/ckptd comes through a claim, since Pod Security's levels "baseline" and
# "restricted" refuse a hostPath in a pod. Each namespace needs a volume of its own.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: ckptd-sockets-default
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadOnlyMany]
  storageClassName: ""
  persistentVolumeReclaimPolicy: Retain
  claimRef: {namespace: default, name: ckptd-sockets}
  # It is made if need be, so that the server also starts on a node without ckptd.
  hostPath: {path: /run/ckptd, type: DirectoryOrCreate}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ckptd-sockets
  namespace: default
spec:
  accessModes: [ReadOnlyMany]
  storageClassName: ""
  volumeName: ckptd-sockets-default
  resources:
    requests: {storage: 1Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: postgres
  namespace: default
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: postgres
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
  namespace: default
spec:
  serviceName: postgres
  selector:
    matchLabels:
      app.kubernetes.io/name: postgres
  template:
    metadata:
      labels:
        app.kubernetes.io/name: postgres
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: postgres
          image: postgres-ckptd:17
          args: [postgres, -c, shared_preload_libraries=ckptd]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # ckptd names a cluster after its directory.
            - name: PGDATA
              value: /var/lib/postgresql/data/$(POD_NAME)
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: postgres, key: password}
          ports:
            - {name: postgres, containerPort: 5432}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: ckptd, mountPath: /run/ckptd, readOnly: true}
      volumes:
        - name: ckptd
          persistentVolumeClaim: {claimName: ckptd-sockets, readOnly: true}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
