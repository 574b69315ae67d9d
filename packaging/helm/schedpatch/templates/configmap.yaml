{{- /* `--set extenders={}` gives a list of one empty string, hence `compact`. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: schedpatch
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
data:
  patches.conf: |
    # One option a line, such as: --extender csi
    {{- range compact (.Values.extenders | default list) }}
    --extender {{ . }}
    {{- end }}
    {{- with .Values.scoring }}
    --scoring {{ . }}
    {{- end }}
    {{- range $resource, $weight := .Values.weights }}
    --weight {{ $resource }}={{ $weight }}
    {{- end }}
    {{- if ne (int (.Values.fillTo | default 100)) 100 }}
    --fill-to {{ .Values.fillTo }}
    {{- end }}
    {{- with .Values.profile }}
    --profile {{ . }}
    {{- end }}
    {{- range compact (.Values.spread | default list) }}
    --spread {{ . }}
    {{- end }}
    {{- with .Values.schedulerImage }}
    --image {{ . }}
    {{- end }}
    {{- with .Values.schedulerBinary }}
    --binary {{ . }}
    {{- end }}
    {{- range compact (.Values.schedulerMounts | default list) }}
    --mount {{ . }}
    {{- end }}
    {{- range compact (.Values.set | default list) }}
    --set {{ . }}
    {{- end }}
    {{- range compact (.Values.schedulerArgs | default list) }}
    --scheduler-arg {{ . }}
    {{- end }}
    {{- range compact (.Values.allow | default list) }}
    --allow {{ . }}
    {{- end }}
  {{- range $name, $text := .Values.files }}
  {{ quote $name }}: {{ toJson $text }}
  {{- end }}
