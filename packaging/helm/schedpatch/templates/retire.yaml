{{- if or .Values.retirement.now (and (include "schedpatch.runsHooks" .) (not .Values.keepPatches)) -}}
# The running agents see this marker in their input, and remove their patches node by node.
apiVersion: v1
kind: ConfigMap
metadata:
  name: schedpatch-retire
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
  {{- if not .Values.retirement.now }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "0"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
  {{- end }}
data:
  retire: ""
---
apiVersion: batch/v1
kind: Job
metadata:
  name: schedpatch-retire
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
  {{- if not .Values.retirement.now }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  {{- end }}
spec:
  activeDeadlineSeconds: {{ int .Values.retirement.deadlineSeconds }}
  template:
    metadata:
      labels:
        {{- include "schedpatch.labels" . | nindent 8 }}
        app.kubernetes.io/component: retirement
    spec:
      # With a node's name here, the pod needs no working scheduler.
      nodeName: {{ .Values.retirement.nodeName | default (include "schedpatch.readyNode" .) | quote }}
      {{- include "schedpatch.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: wait
          {{- include "schedpatch.image" . | nindent 10 }}
          args: [await-retirement]
          {{- include "schedpatch.unprivileged" . | nindent 10 }}
{{- end }}
