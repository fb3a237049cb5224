# docs/kubernetes.md explains these. `scripts/image REPOSITORY` builds and pushes the image.
image:
  repository: localhost/brazier
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []  # [{name: SECRET}]
priorityClassName: ""
openshift: false  # adds a SecurityContextConstraints, and lets OpenShift choose the collector's UID

agent:
  frequency: 19
  offCpu: false  # also collect what threads wait on; it adds to every context switch
  memoryProfiles: true  # resident memory, Go's heap, and a capture of each OOM kill
  memoryBudgetMi: 128  # resources.limits must leave 64Mi more, for commands under `kubectl exec`
  # Which pods. A pod annotated brazier.dev/profile: "false" is always left out.
  namespaces: []
  excludeNamespaces: []
  podSelector: ""  # as for kubectl -l
  podLabels: []  # keys of the pod labels to put on profiles
  attributes: []  # keys of requests' attributes to keep, beside endpoints and ids; see docs/requests.md
  # Capture a container that crosses one of these thresholds. 0 is off.
  # oomWithin, such as 30m, is for steady growth to the memory limit, and needs sysAdmin.
  triggers: {cores: 0, limitPercent: 0, throttledPercent: 0, oomWithin: "", duration: 15s, cooldown: 10m}
  debuginfodUrls: []  # servers for the names of stripped programs; see docs/symbols.md
  collectorAddress: ""  # HOST:PORT of a collector that this release does not run
  otlpAddress: ""  # HOST:PORT of an OpenTelemetry receiver, besides or instead of a collector
  spoolOnNode: true  # keeps unsent profiles when the pod is replaced
  stateHostPath: ""  # where; /var/lib/brazier-agents/NAMESPACE/RELEASE
  surge: auto  # start each new agent beside the old one; auto: while a spool is in an emptyDir
  sysAdmin: false  # for uprobes, -e retained and alloc_space, and for kernels that do not honour PERFMON
  sysResource: auto  # for BPF's locked memory; auto: if a node is older than Linux 5.11
  tracefs: false  # mounts the node's /sys/kernel/tracing, for tracepoints
  appArmorProfile: Unconfined  # or RuntimeDefault, or the name of a profile on the node
  seccompProfile: ""  # likewise. RuntimeDefault, or Unconfined with openshift
  seLinuxOptions: {type: spc_t}
  extraArgs: []
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 256Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:  # EKS Fargate's nodes run no DaemonSet
              - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}

collector:
  enabled: true
  retention: 30d
  debugFilesMi: 0  # for `brazier upload --debug`; 0: a tenth of sizeGi, or 1024 with ClickHouse
  persistence:
    enabled: auto  # true, false, or auto: a volume unless the cluster has no default StorageClass
    sizeGi: 10
    storageClass: ""
    existingClaim: ""
  clickhouse:
    urls: []  # one for each shard; they take the place of the volume. See docs/scaling.md
    secretName: ""  # with the key `credentials`: USER:PASSWORD
    ownAuthority: false  # that Secret also has ca.crt
  replicas: 1  # more need ClickHouse
  runAsUser: 65532
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []

auth:
  # Secrets with the key `token`. The chart generates those that are not named. Name both under
  # Argo CD or `helm template`, which cannot read the last release's.
  agentSecret: ""
  userSecret: ""
  kubernetes: false  # also take users' Kubernetes tokens, and make agents prove their node; 1.30+
tls:
  enabled: true  # on the agents' link
  # With tls.crt and tls.key for RELEASE-collector.NAMESPACE.svc, and ca.crt. The chart generates
  # one if it is not named. Name it under Argo CD or `helm template`.
  secretName: ""
  http: auto  # also on the port of the UI and the API; auto: if secretName is set
onCall:
  subjects: []  # may capture and query through the collector: [{kind: Group, name: sre}]
ingress: {enabled: false, className: "", host: "", tlsSecretName: "", annotations: {}}
networkPolicy:
  enabled: false
  agentsFrom: []  # peers, besides the DaemonSet, that may send profiles
  usersFrom: []  # peers that may reach the UI and the metrics
serviceMonitor: {enabled: false, labels: {}}
