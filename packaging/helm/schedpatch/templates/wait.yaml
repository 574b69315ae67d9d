{{- if and (include "schedpatch.runsHooks" .) (not .Values.retirement.now) -}}
# This is what `--wait` waits for: it is ready once every agent has taken up this release's patches.
# The agents' own pods stay as they are when the patches change, and a hook would also run without `--wait`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: schedpatch-wait
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
spec:
  strategy: {type: Recreate}
  revisionHistoryLimit: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: schedpatch-wait
  template:
    metadata:
      labels:
        app.kubernetes.io/name: schedpatch-wait
      annotations:
        schedpatch.io/patches: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum }}
    spec:
      {{- include "schedpatch.pod" . | nindent 6 }}
      {{- include "schedpatch.onControlPlane" . | nindent 6 }}
      terminationGracePeriodSeconds: 0
      initContainers:
        - name: wait
          {{- include "schedpatch.image" . | nindent 10 }}
          args: [await-input, --patch-dir=/etc/schedpatch]
          {{- include "schedpatch.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: input, mountPath: /etc/schedpatch, readOnly: true}
      containers:
        - name: done
          {{- include "schedpatch.image" . | nindent 10 }}
          command: [python3, -c, "import signal; signal.pause()"]
          {{- include "schedpatch.unprivileged" . | nindent 10 }}
      volumes:
        - name: input
          configMap: {name: schedpatch}
{{- end }}
