{{- define "schedpatch.viewing" -}}
- apiGroups: [schedpatch.io]
  resources: [schedulerpatches]
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [schedulerpatches.schedpatch.io]
  verbs: [get]
# What the agents publish, and who leads.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [schedpatch-status, schedpatch-agents, schedpatch-revisions]
  verbs: [get]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [kube-scheduler]
  verbs: [get]
# What a scheduler reads, for `simulate` and `explain`.
- apiGroups: [""]
  resources: [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumeclaims, persistentvolumes, limitranges]
  verbs: [list]
- {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities], verbs: [list]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
{{- end -}}
# These two are for people, and are bound to nobody. See docs/explanation/security.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedpatch-viewer
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
rules:
  {{- include "schedpatch.viewing" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedpatch-editor
  labels:
    {{- include "schedpatch.labels" . | nindent 4 }}
rules:
  - apiGroups: [schedpatch.io]
    resources: [schedulerpatches]
    verbs: [create, update, patch, delete, deletecollection]
  {{- include "schedpatch.viewing" . | nindent 2 }}
