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
    {{- range .Values.extenders }}
    --extender {{ . }}
    {{- end }}
    {{- with .Values.scoring }}
    --scoring {{ . }}
    {{- end }}
    {{- range .Values.spread }}
    --spread {{ . }}
    {{- end }}
    {{- with .Values.schedulerImage }}
    --image {{ . }}
    {{- end }}
    {{- range .Values.schedulerArgs }}
    --scheduler-arg {{ . }}
    {{- end }}
  {{- range $name, $text := .Values.files }}
  {{ quote $name }}: {{ toJson $text }}
  {{- end }}
