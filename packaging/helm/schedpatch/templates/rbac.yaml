{{- define "schedpatch.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: schedpatch, namespace: {{ .Release.Namespace | quote }}}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: schedpatch
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedpatch
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # To follow the address of an extender that is named by its Service, in any namespace.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch]
  - apiGroups: [schedpatch.io]
    resources: [schedulerpatches]
    verbs: [list, watch]
  - apiGroups: [schedpatch.io]
    resources: [schedulerpatches/status]
    verbs: [update]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [schedulerpatches.schedpatch.io]
    verbs: [get, list, watch]
  {{- if ne (toString .Values.schedulerPatches) "false" }}
  # For a SchedulerPatch's caConfigMap, in any namespace.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: schedpatch
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: schedpatch}
{{ include "schedpatch.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedpatch
  namespace: kube-system
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
rules:
  # A server-side apply names its object, so even `create` can be limited to it.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [schedpatch-status, schedpatch-agents, schedpatch-revisions]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeadm-config, scheduler-policy]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  {{- if ne (toString .Values.canary) "false" }}
  # The canary pod, and the Job that takes it away if the agent is killed.
  - apiGroups: [""]
    resources: [pods]
    resourceNames: [schedpatch-canary]
    verbs: [get, create, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    resourceNames: [schedpatch-canary]
    verbs: [create, patch, delete]
  {{- end }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-scheduler]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [schedpatch-rollout]
    verbs: [get, update]
  # RBAC cannot limit a plain `create` by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedpatch
  namespace: kube-system
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedpatch}
{{ include "schedpatch.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedpatch-input
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
rules:
  # The age of its own ConfigMap tells the agent a new install from a restart.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [schedpatch]
    verbs: [get]
  # The uninstall Job starts any agent that a broken scheduler has left Pending.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedpatch-input
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedpatch-input}
{{ include "schedpatch.subjects" . }}
---
# Events about a Node or a SchedulerPatch belong in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedpatch-events
  namespace: default
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedpatch-events
  namespace: default
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedpatch-events}
{{ include "schedpatch.subjects" . }}
