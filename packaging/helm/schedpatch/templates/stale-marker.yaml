{{- if and (include "schedpatch.runsHooks" .) (not .Values.retirement.now) -}}
# An interrupted uninstall can leave its marker, which would retire the new agents at once.
# Helm replaces any marker with this empty one, and then deletes it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: schedpatch-retire
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
