{{- $name := include "brazier.name" . }}
{{- $wide := include "brazier.clusterName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "brazier.metadata" (list $ "agent") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $wide }}-agent
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [list]}  # to name what threads wait for
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $wide }}-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $wide }}-agent}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-agent, namespace: {{ .Release.Namespace }}}
{{- if .Values.collector.enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "brazier.metadata" (list $ "collector") | nindent 2 }}
{{- if .Values.auth.kubernetes }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $wide }}-collector
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-collector, namespace: {{ .Release.Namespace }}}
---
# Bind it in a namespace to let a team see and capture that namespace's pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $wide }}-user
rules:
  - {apiGroups: [brazier.dev], resources: [profiles, captures], verbs: [get, create]}
---
# Bind it in a namespace to let a build pipeline upload debug files for that namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $wide }}-builder
rules:
  - {apiGroups: [brazier.dev], resources: [debugfiles], verbs: [create]}
{{- end }}
---
# Enough for `kubectl brazier` through the collector. It leaves out pods/exec, which in this
# namespace amounts to root on every node.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "brazier.metadata" (list $ "on-call") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods, services], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "brazier.userSecret" . }}], verbs: [get]}
{{- with .Values.onCall.subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "brazier.metadata" (list $ "on-call") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-on-call}
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
