{{- $agent := .Values.agent }}
{{- $collector := .Values.collector }}
{{- $disk := $collector.persistence }}

{{- if and $collector.enabled $agent.collectorAddress }}
  {{- fail "agent.collectorAddress is for another collector: set collector.enabled=false, or remove it" }}
{{- end }}
{{- if not $collector.enabled }}
  {{- if not (or $agent.collectorAddress $agent.otlpAddress) }}
    {{- fail "collector.enabled=false needs agent.collectorAddress or agent.otlpAddress" }}
  {{- end }}
  {{- if and (not $agent.collectorAddress) (or $agent.triggers.cores $agent.triggers.limitPercent $agent.triggers.throttledPercent $agent.triggers.oomWithin) }}
    {{- fail "agent.triggers need a collector to keep their captures" }}
  {{- end }}
  {{- if and $agent.collectorAddress (not (or .Values.auth.agentSecret .Values.auth.kubernetes)) }}
    {{- fail "collector.enabled=false needs auth.agentSecret, with the other collector's agent token" }}
  {{- end }}
  {{- $ownFlags := regexMatch "(^| )--tls" (join " " $agent.extraArgs) }}
  {{- if and $agent.collectorAddress (dig "enabled" true .Values.tls) (not .Values.tls.secretName) (not $ownFlags) }}
    {{- fail "agent.collectorAddress needs tls.secretName, with the other collector's ca.crt; tls.enabled=false sends in the clear" }}
  {{- end }}
  {{- if or .Values.ingress.enabled .Values.onCall.subjects }}
    {{- fail "ingress and onCall need collector.enabled=true" }}
  {{- end }}
{{- end }}

{{- if and (include "brazier.https" .) (not (dig "enabled" true .Values.tls)) }}
  {{- fail "tls.enabled=false contradicts tls.secretName and tls.http" }}
{{- end }}
{{- if and $agent.stateHostPath (not (dig "spoolOnNode" true $agent)) }}
  {{- fail "agent.spoolOnNode=false contradicts agent.stateHostPath" }}
{{- end }}
{{- if and .Values.auth.kubernetes (semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version) }}
  {{- fail "auth.kubernetes needs Kubernetes 1.30 or later: before that a pod's token does not name its node, so every agent would be refused" }}
{{- end }}

{{- range $agent.namespaces }}
  {{- if has . $agent.excludeNamespaces }}
    {{- fail (printf "%s is in both agent.namespaces and agent.excludeNamespaces" .) }}
  {{- end }}
{{- end }}

{{- $limit := dig "limits" "memory" "" $agent.resources | toString }}
{{- $unit := get (dict "Mi" 1 "Gi" 1024 "M" 0.953 "G" 953) (regexFind "[A-Za-z]+$" $limit) }}
{{- if and $unit (lt (mulf (regexFind "^[0-9.]+" $limit) $unit) (addf $agent.memoryBudgetMi 64)) }}
  {{- fail "agent.resources.limits.memory must be at least 64Mi above agent.memoryBudgetMi" }}
{{- end }}

{{- if and (not $disk.enabled) (or $disk.storageClass $disk.existingClaim) }}
  {{- fail "collector.persistence.enabled=false contradicts storageClass and existingClaim" }}
{{- end }}
{{- if and $disk.storageClass $disk.existingClaim }}
  {{- fail "set collector.persistence.storageClass or existingClaim, not both" }}
{{- end }}

{{- if and .Values.auth.agentSecret (eq .Values.auth.agentSecret .Values.auth.userSecret) }}
  {{- fail "auth.agentSecret and auth.userSecret must differ, or every node could read every profile" }}
{{- end }}

{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
  {{- fail "ingress.enabled needs ingress.host" }}
{{- end }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.usersFrom) (or .Values.ingress.enabled .Values.serviceMonitor.enabled) }}
  {{- fail "the NetworkPolicy would shut out the ingress controller or Prometheus: list them in networkPolicy.usersFrom" }}
{{- end }}

{{- $clickhouse := $collector.clickhouse }}
{{- if and (not $clickhouse.urls) (or (gt (int $collector.replicas) 1) $clickhouse.secretName) }}
  {{- fail "collector.replicas above 1 and collector.clickhouse.secretName need collector.clickhouse.urls" }}
{{- end }}
{{- if and $clickhouse.ownAuthority (not $clickhouse.secretName) }}
  {{- fail "collector.clickhouse.ownAuthority needs collector.clickhouse.secretName" }}
{{- end }}
{{- if and $agent.triggers.oomWithin (not $agent.sysAdmin) }}
  {{- fail "agent.triggers.oomWithin plants probes, which needs agent.sysAdmin=true" }}
{{- end }}
