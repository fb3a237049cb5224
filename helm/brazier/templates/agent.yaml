{{- $agent := .Values.agent }}
{{- $name := include "brazier.name" . }}
{{- $collected := or .Values.collector.enabled $agent.collectorAddress }}
{{- $armor := $agent.appArmorProfile }}
{{- $tls := include "brazier.tlsSecret" . }}
{{- $armorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "brazier.metadata" (list $ "agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "brazier.selector" (list $ "agent") | nindent 6 }}
  updateStrategy:
    {{- if include "brazier.surge" . }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 10%}
    {{- else }}
    rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "brazier.selector" (list $ "agent") | nindent 8 }}
      {{- if not $armorField }}
      annotations:
        container.apparmor.security.beta.kubernetes.io/agent: {{ include "brazier.profileText" $armor }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}-agent
      hostPID: true
      {{- include "brazier.placement" (list $ $agent) | trim | nindent 6 }}
      containers:
        - name: agent
          {{- include "brazier.image" . | nindent 10 }}
          args:
            - agent
            - -a
            - --kubernetes
            - --node=$(NODE_NAME)
            - --own-pod=$(POD_UID)
            {{- if $collected }}
            - --collector={{ $agent.collectorAddress | default (printf "%s-collector.%s.svc:7040" $name .Release.Namespace) }}
            - --token-file=/etc/brazier/auth/token
            {{- end }}
            {{- with $agent.otlpAddress }}
            - --otlp={{ . }}
            {{- end }}
            - --http=:7042
            - --freq={{ $agent.frequency }}
            {{- if $agent.offCpu }}
            - --off-cpu
            {{- end }}
            {{- if eq (toString $agent.memoryProfiles) "false" }}
            - --no-memory
            {{- end }}
            {{- /* Without sysAdmin, the last two can plant no probes, and serve for Go. */}}
            - --capture-events=cpu,off-cpu,wall,page-faults,dump,resident,inuse_space,retained,alloc_space
            - --memory-limit={{ $agent.memoryBudgetMi }}M
            {{- range $flag, $items := dict "namespaces" $agent.namespaces "exclude-namespaces" $agent.excludeNamespaces "pod-labels" $agent.podLabels }}
            {{- if $items }}
            - --{{ $flag }}={{ join "," $items }}
            {{- end }}
            {{- end }}
            {{- range $agent.attributes }}
            - {{ printf "--attribute=%s" . | quote }}
            {{- end }}
            {{- with $agent.podSelector }}
            - {{ printf "--pod-selector=%s" . | quote }}
            {{- end }}
            {{- with $agent.triggers }}
            {{- if or .cores .limitPercent .throttledPercent .oomWithin }}
            - --trigger-cores={{ .cores }}
            - --trigger-limit={{ .limitPercent }}
            - --trigger-throttled={{ .throttledPercent }}
            {{- with .oomWithin }}
            - --trigger-oom-within={{ . }}
            {{- end }}
            - --trigger-duration={{ .duration }}
            - --trigger-cooldown={{ .cooldown }}
            {{- end }}
            {{- end }}
            {{- if $tls }}
            - --tls-ca-file=/etc/brazier/tls/ca.crt
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            {{- with $agent.debuginfodUrls }}
            - {name: DEBUGINFOD_URLS, value: {{ join " " . | quote }}}
            - {name: DEBUGINFOD_CACHE_PATH, value: /var/lib/brazier}
            {{- end }}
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
            {{- toYaml $agent.resources | nindent 12 }}
          securityContext:
            runAsUser: 0
            privileged: false
            # The API refuses false beside SYS_ADMIN.
            allowPrivilegeEscalation: {{ $agent.sysAdmin }}
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: {{ include "brazier.capabilities" . }}
            seccompProfile: {{ include "brazier.profileField" (include "brazier.seccompProfile" .) }}
            {{- if $armorField }}
            appArmorProfile: {{ include "brazier.profileField" $armor }}
            {{- end }}
            {{- with $agent.seLinuxOptions }}
            seLinuxOptions: {{ toJson . }}
            {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/brazier}
            - {name: tmp, mountPath: /tmp}
            {{- if $collected }}
            - {name: auth, mountPath: /etc/brazier/auth, readOnly: true}
            {{- end }}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            {{- if $agent.tracefs }}
            - {name: tracefs, mountPath: /sys/kernel/tracing, readOnly: true}
            {{- end }}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/brazier/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          {{- with include "brazier.statePath" . }}
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- if $collected }}
        - name: auth
          {{- if .Values.auth.kubernetes }}
          projected:
            sources:
              - serviceAccountToken: {audience: brazier, path: token}
          {{- else }}
          secret: {secretName: {{ include "brazier.agentSecret" . }}}
          {{- end }}
        {{- end }}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- if $agent.tracefs }}
        - name: tracefs
          hostPath: {path: /sys/kernel/tracing, type: Directory}
        {{- end }}
        {{- with $tls }}
        - name: tls
          secret:
            secretName: {{ . }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
