{{- /* Helm 3 waits for no custom resource, so this hook does. It borrows the image of the cluster's agents. */ -}}
{{- $agent := dict }}
{{- if and .Values.wait (semverCompare "<4.0.0-0" .Capabilities.HelmVersion.Version) }}
{{- range (lookup "apps/v1" "DaemonSet" "" "").items }}
{{- if eq .metadata.name "schedpatch" }}{{ $agent = .spec.template.spec }}{{ end }}
{{- end }}
{{- end }}
{{- if $agent }}
{{- $name := printf "%s-wait" .Release.Name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [schedpatch.io], resources: [schedulerpatches], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      hostNetwork: {{ .Values.hostNetwork }}
      # The image may be only on the control-plane nodes.
      affinity: {{ toJson $agent.affinity }}
      tolerations: {{ toJson $agent.tolerations }}
      containers:
        - name: wait
          image: {{ quote (first $agent.containers).image }}
          args: [wait, {{ .Release.Name }}-storage, --timeout=3600]
          securityContext: {runAsNonRoot: true, runAsUser: 65534, allowPrivilegeEscalation: false}
{{- end }}
