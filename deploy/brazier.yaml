# Brazier without Helm. scripts/manifests generates this from helm/brazier; do not edit it.
#
#   kubectl create namespace brazier
#   kubectl label namespace brazier pod-security.kubernetes.io/enforce=privileged
#   for who in agent user; do
#     openssl rand -hex 20 |
#       kubectl -n brazier create secret generic brazier-$who-token --from-file=token=/dev/stdin
#   done
#   host=brazier-collector.brazier.svc
#   openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -keyout tls.key -out tls.crt \
#     -subj /CN=$host -addext subjectAltName=DNS:$host
#   kubectl -n brazier create secret generic brazier-tls \
#     --from-file=tls.key --from-file=tls.crt --from-file=ca.crt=tls.crt && rm tls.key
#   sed 's|localhost/brazier|REPOSITORY|' deploy/brazier.yaml | kubectl apply -f -
#
# It needs Kubernetes 1.30 or later, and a default StorageClass.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: brazier-agent
  namespace: brazier
  labels:
    app.kubernetes.io/name: brazier
    app.kubernetes.io/instance: brazier
    app.kubernetes.io/component: agent
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: brazier-collector
  namespace: brazier
  labels:
    app.kubernetes.io/name: brazier
    app.kubernetes.io/instance: brazier
    app.kubernetes.io/component: collector
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: brazier-collector
  namespace: brazier
  labels:
    app.kubernetes.io/name: brazier
    app.kubernetes.io/instance: brazier
    app.kubernetes.io/component: collector
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: brazier-agent
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [list]}  # to name what threads wait for
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: brazier-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: brazier-agent}
subjects:
  - {kind: ServiceAccount, name: brazier-agent, namespace: brazier}
---
# Enough for `kubectl brazier` through the collector. It leaves out pods/exec, which in this
# namespace amounts to root on every node.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: brazier-on-call
  namespace: brazier
  labels:
    app.kubernetes.io/name: brazier
    app.kubernetes.io/instance: brazier
    app.kubernetes.io/component: on-call
rules:
  - {apiGroups: [""], resources: [pods, services], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [brazier-user-token], verbs: [get]}
---
apiVersion: v1
kind: Service
metadata:
  name: brazier-collector
  namespace: brazier
  labels:
    app.kubernetes.io/name: brazier
    app.kubernetes.io/instance: brazier
    app.kubernetes.io/component: collector
  annotations:
    # For `kubectl brazier`.
    brazier.dev/user-secret: brazier-user-token
    brazier.dev/scheme: http
spec:
  selector:
    app.kubernetes.io/name: brazier
    app.kubernetes.io/instance: brazier
    app.kubernetes.io/component: collector
  ports:
    - {name: grpc, port: 7040, targetPort: grpc}
    - {name: http, port: 7041, targetPort: http}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: brazier-agent
  namespace: brazier
  labels:
    app.kubernetes.io/name: brazier
    app.kubernetes.io/instance: brazier
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: brazier
      app.kubernetes.io/instance: brazier
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: brazier
        app.kubernetes.io/instance: brazier
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: brazier-agent
      hostPID: true
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      containers:
        - name: agent
          image: "localhost/brazier:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - -a
            - --kubernetes
            - --node=$(NODE_NAME)
            - --own-pod=$(POD_UID)
            - --collector=brazier-collector.brazier.svc:7040
            - --token-file=/etc/brazier/auth/token
            - --http=:7042
            - --freq=19
            - --capture-events=cpu,off-cpu,wall,page-faults,dump,resident,inuse_space,retained,alloc_space
            - --memory-limit=128M
            - --tls-ca-file=/etc/brazier/tls/ca.crt
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
          ports:
            - {name: http, containerPort: 7042}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            runAsUser: 0
            privileged: false
            # The API refuses false beside SYS_ADMIN.
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, SYSLOG, DAC_READ_SEARCH, CHECKPOINT_RESTORE]
            seccompProfile: {"type":"RuntimeDefault"}
            appArmorProfile: {"type":"Unconfined"}
            seLinuxOptions: {"type":"spc_t"}
          volumeMounts:
            - {name: state, mountPath: /var/lib/brazier}
            - {name: tmp, mountPath: /tmp}
            - {name: auth, mountPath: /etc/brazier/auth, readOnly: true}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: tls, mountPath: /etc/brazier/tls, readOnly: true}
      volumes:
        - name: state
          hostPath: {path: "/var/lib/brazier-agents/brazier/brazier", type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
        - name: auth
          secret: {secretName: brazier-agent-token}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: tls
          secret:
            secretName: brazier-tls
            items: [{key: ca.crt, path: ca.crt}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: brazier-collector
  namespace: brazier
  labels:
    app.kubernetes.io/name: brazier
    app.kubernetes.io/instance: brazier
    app.kubernetes.io/component: collector
spec:
  # The store has one writer. Agents spool while it restarts.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: brazier
      app.kubernetes.io/instance: brazier
      app.kubernetes.io/component: collector
  template:
    metadata:
      labels:
        app.kubernetes.io/name: brazier
        app.kubernetes.io/instance: brazier
        app.kubernetes.io/component: collector
    spec:
      serviceAccountName: brazier-collector
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
      containers:
        - name: collector
          image: "localhost/brazier:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - collector
            - --data=/data
            - --grpc=:7040
            - --http=:7041
            - --retention=30d
            # Four fifths of the volume, which leaves room for the journal.
            - --disk-limit=8190M
            - --debug-limit=1020M
            - --agent-token-file=/etc/brazier/agent/token
            - --user-token-file=/etc/brazier/user/token
            - --tls-cert-file=/etc/brazier/tls/tls.crt
            - --tls-key-file=/etc/brazier/tls/tls.key
            - --plain-http
          ports:
            - {name: grpc, containerPort: 7040}
            - {name: http, containerPort: 7041}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: agent-token, mountPath: /etc/brazier/agent, readOnly: true}
            - {name: user-token, mountPath: /etc/brazier/user, readOnly: true}
            - {name: tls, mountPath: /etc/brazier/tls, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: brazier-collector}
        - name: tmp
          emptyDir: {}
        - name: agent-token
          secret: {secretName: brazier-agent-token}
        - name: user-token
          secret: {secretName: brazier-user-token}
        - name: tls
          secret: {secretName: brazier-tls}
