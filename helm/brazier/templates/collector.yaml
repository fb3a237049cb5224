{{- if .Values.collector.enabled }}
{{- $collector := .Values.collector }}
{{- $name := include "brazier.name" . }}
{{- $clickhouse := $collector.clickhouse }}
{{- $claim := ternary (include "brazier.claim" .) "" (empty $clickhouse.urls) }}
{{- $tls := include "brazier.tlsSecret" . }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty (include "brazier.https" .)) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "brazier.metadata" (list $ "collector") | nindent 2 }}
spec:
  {{- if $clickhouse.urls }}
  replicas: {{ $collector.replicas }}
  {{- else }}
  # The store has one writer. Agents spool while it restarts.
  replicas: 1
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "brazier.selector" (list $ "collector") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "brazier.selector" (list $ "collector") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}-collector
      automountServiceAccountToken: {{ .Values.auth.kubernetes }}
      enableServiceLinks: false
      {{- include "brazier.placement" (list $ $collector) | trim | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        {{- if not .Values.openshift }}
        runAsUser: {{ int64 $collector.runAsUser }}
        runAsGroup: {{ int64 $collector.runAsUser }}
        fsGroup: {{ int64 $collector.runAsUser }}
        {{- end }}
      containers:
        - name: collector
          {{- include "brazier.image" . | nindent 10 }}
          args:
            - collector
            {{- if $clickhouse.urls }}
            - {{ print "--clickhouse=" (join "," $clickhouse.urls) | quote }}
            {{- if $clickhouse.secretName }}
            - --clickhouse-credentials-file=/etc/brazier/clickhouse/credentials
            {{- end }}
            {{- if $clickhouse.ownAuthority }}
            - --clickhouse-ca-file=/etc/brazier/clickhouse/ca.crt
            {{- end }}
            {{- else }}
            - --data=/data
            {{- end }}
            - --grpc=:7040
            - --http=:7041
            - --retention={{ $collector.retention }}
            {{- if not $clickhouse.urls }}
            # Four fifths of the volume, which leaves room for the journal.
            - --disk-limit={{ mul $collector.persistence.sizeGi 819 }}M
            {{- end }}
            - --debug-limit={{ $collector.debugFilesMi | default (ternary 1024 (mul $collector.persistence.sizeGi 102) (not (empty $clickhouse.urls))) | int64 }}M
            - --agent-token-file=/etc/brazier/agent/token
            - --user-token-file=/etc/brazier/user/token
            {{- if .Values.auth.kubernetes }}
            - --kubernetes-auth
            - --agent-service-account={{ .Release.Namespace }}/{{ $name }}-agent
            {{- end }}
            {{- if $tls }}
            - --tls-cert-file=/etc/brazier/tls/tls.crt
            - --tls-key-file=/etc/brazier/tls/tls.key
            {{- if eq $scheme "HTTP" }}
            - --plain-http
            {{- end }}
            {{- end }}
            {{- range $collector.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7040}
            - {name: http, containerPort: 7041}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            {{- toYaml $collector.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- if $clickhouse.secretName }}
            - {name: clickhouse, mountPath: /etc/brazier/clickhouse, readOnly: true}
            {{- end }}
            - {name: agent-token, mountPath: /etc/brazier/agent, readOnly: true}
            - {name: user-token, mountPath: /etc/brazier/user, readOnly: true}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/brazier/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: data
          {{- if $claim }}
          persistentVolumeClaim: {claimName: {{ $claim }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- with $clickhouse.secretName }}
        - name: clickhouse
          secret: {secretName: {{ . }}}
        {{- end }}
        - name: agent-token
          secret: {secretName: {{ include "brazier.agentSecret" . }}}
        - name: user-token
          secret: {secretName: {{ include "brazier.userSecret" . }}}
        {{- with $tls }}
        - name: tls
          secret: {secretName: {{ . }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "brazier.metadata" (list $ "collector") | nindent 2 }}
  annotations:
    # For `kubectl brazier`.
    brazier.dev/user-secret: {{ include "brazier.userSecret" . }}
    brazier.dev/scheme: {{ lower $scheme }}
spec:
  selector:
    {{- include "brazier.selector" (list $ "collector") | nindent 4 }}
  ports:
    - {name: grpc, port: 7040, targetPort: grpc}
    - {name: http, port: 7041, targetPort: http}
{{- if and $claim (not $collector.persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "brazier.metadata" (list $ "collector") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $collector.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $collector.persistence.sizeGi }}Gi}
{{- end }}
{{- end }}
