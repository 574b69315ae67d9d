{{- $hasAppArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- $address := .Values.listen.address }}
{{- /* Prometheus scrapes the pod's address, which is the node's. */}}
{{- if and (.Values.monitoring | default dict).podMonitor (eq $address "127.0.0.1") }}
{{- $address = "0.0.0.0" }}
{{- end }}
{{- if not $hasAppArmorField }}
{{- $_ := set $annotations "container.apparmor.security.beta.kubernetes.io/agent" "unconfined" }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: schedpatch
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: schedpatch
      app.kubernetes.io/component: agent
  template:
    # No checksum of the patches: they arrive through the volume, so that they replace no pod.
    metadata:
      labels:
        {{- include "schedpatch.labels" . | nindent 8 }}
        app.kubernetes.io/component: agent
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "schedpatch.pod" . | nindent 6 }}
      hostPID: true
      # A change that is under way is rolled back first.
      terminationGracePeriodSeconds: 300
      {{- include "schedpatch.onControlPlane" . | nindent 6 }}
      {{- with .Values.rehearsalImage }}
      # The scheduler's image has no program that could copy a file, so it is first lent `cp` and its libraries.
      initContainers:
        - name: lend-cp
          {{- include "schedpatch.image" $ | nindent 10 }}
          command:
            - sh
            - -ec
            - |
              cd /rehearsal
              cp -f /bin/cp .
              for word in $(LD_TRACE_LOADED_OBJECTS=1 /bin/cp); do
                case $word in /*/ld-*) cp -f "$word" ld.so ;; /*) cp -f "$word" . ;; esac
              done
          {{- include "schedpatch.unprivileged" $ | nindent 10 }}
          volumeMounts:
            - {name: rehearsal, mountPath: /rehearsal}
        - name: copy-scheduler
          image: {{ quote . }}
          imagePullPolicy: IfNotPresent
          workingDir: /rehearsal
          command: [/rehearsal/ld.so, --library-path, /rehearsal, /rehearsal/cp, -f, /usr/local/bin/kube-scheduler, "."]
          {{- include "schedpatch.unprivileged" $ | nindent 10 }}
          volumeMounts:
            - {name: rehearsal, mountPath: /rehearsal}
      {{- end }}
      containers:
        - name: agent
          {{- include "schedpatch.image" . | nindent 10 }}
          args:
            - agent
            - --root=/host
            - --patch-dir=/etc/schedpatch
            - "--listen={{ $address }}:{{ int .Values.listen.port }}"
            {{- with .Values.distro }}
            - {{ printf "--distro=%s" . | quote }}
            {{- end }}
            {{- with .Values.method }}
            - --method={{ . }}
            {{- end }}
            {{- if .Values.rehearsalImage }}
            - --scheduler=/rehearsal/kube-scheduler
            {{- end }}
            {{- with int .Values.timeoutSeconds }}
            - --timeout={{ . }}
            {{- end }}
            {{- with int .Values.restartIntervalSeconds }}
            - --restart-interval={{ . }}
            {{- end }}
            {{- if eq (toString .Values.canary) "false" }}
            - --no-canary
            {{- end }}
            {{- if eq (toString .Values.standby) "false" }}
            - --no-standby
            {{- end }}
            {{- if eq (toString .Values.schedulerPatches) "false" }}
            - --no-resources
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: SCHEDPATCH_CONFIGMAP, value: {{ printf "%s/schedpatch" .Release.Namespace | quote }}}
          ports:
            - {name: metrics, containerPort: {{ int .Values.listen.port }}}
          # Seldom, since answering them is most of an idle agent's work.
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
            periodSeconds: 30
            timeoutSeconds: 5
            failureThreshold: 2
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
            initialDelaySeconds: 60
            periodSeconds: 120
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          # docs/explanation/security.md explains each of these.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, SYS_CHROOT, SYS_PTRACE]
            seccompProfile: {type: RuntimeDefault}
            seLinuxOptions: {type: spc_t}
            {{- if $hasAppArmorField }}
            appArmorProfile: {type: Unconfined}
            {{- end }}
          volumeMounts:
            - {name: host, mountPath: /host, mountPropagation: HostToContainer}
            - {name: input, mountPath: /etc/schedpatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.rehearsalImage }}
            - {name: rehearsal, mountPath: /rehearsal, readOnly: true}
            {{- end }}
      volumes:
        {{- if .Values.rehearsalImage }}
        - name: rehearsal
          emptyDir: {}
        {{- end }}
        - name: host
          hostPath: {path: /, type: Directory}
        - name: input
          projected:
            sources:
              # Not optional: if it is deleted, the agents keep its last content and do not unpatch.
              - configMap: {name: schedpatch}
              - configMap: {name: schedpatch-retire, optional: true}
        - name: tmp
          emptyDir: {}
