{{/* Names are fixed, so that Helm refuses a second release: two agents on a node would undo each other. */}}

{{- define "schedpatch.labels" -}}
app.kubernetes.io/name: schedpatch
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "schedpatch.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"") | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* What all of the chart's pods have in common. */}}
{{- define "schedpatch.pod" -}}
serviceAccountName: schedpatch
hostNetwork: true
enableServiceLinks: false
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "schedpatch.onControlPlane" -}}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      # Any value: it is empty on kubeadm, and "true" on k3s and RKE2.
      nodeSelectorTerms:
        - matchExpressions:
            - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        {{- /* Later API servers warn of this label, and their nodes have the one above. */}}
        {{- if semverCompare "<1.20.0-0" .Capabilities.KubeVersion.Version }}
        - matchExpressions:
            - {key: node-role.kubernetes.io/master, operator: Exists}
        {{- end }}
{{- end }}

{{- define "schedpatch.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The name of a Ready control-plane node; empty without a cluster to ask. */}}
{{- define "schedpatch.readyNode" -}}
{{- $ready := list }}
{{- range $node := (lookup "v1" "Node" "" "").items }}
  {{- $labels := $node.metadata.labels | default dict }}
  {{- if or (hasKey $labels "node-role.kubernetes.io/control-plane") (hasKey $labels "node-role.kubernetes.io/master") }}
    {{- range $node.status.conditions }}
      {{- if and (eq .type "Ready") (eq .status "True") }}
        {{- $ready = append $ready $node.metadata.name }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- first $ready | default "" }}
{{- end }}

{{/*
Not empty when Helm itself manages the release. `helm template`, and so kustomize and Argo CD, ask no cluster,
and would apply a hook like any other object: the uninstall's would unpatch every node.
*/}}
{{- define "schedpatch.runsHooks" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}
{{- end }}
