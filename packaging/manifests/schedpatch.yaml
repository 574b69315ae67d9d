# Made from the Helm chart by packaging/manifests/render.sh. See docs/how-to/run-the-agent.md.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: schedpatch
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: schedpatch
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.1.0"
data:
  patches.conf: |
    # One option a line, such as: --extender csi
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedpatch
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # To probe an extender that is named by its Service, in any namespace.
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: schedpatch
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: schedpatch}
subjects:
  - {kind: ServiceAccount, name: schedpatch, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedpatch
  namespace: kube-system
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.1.0"
rules:
  # A server-side apply names its object, so even `create` can be limited to it.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [schedpatch-status]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeadm-config, scheduler-policy]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # The canary pod, and the Job that takes it away if the agent is killed.
  - apiGroups: [""]
    resources: [pods]
    resourceNames: [schedpatch-canary]
    verbs: [get, create, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    resourceNames: [schedpatch-canary]
    verbs: [create, patch, delete]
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
# The age of its own ConfigMap tells the agent a new install from a restart.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedpatch-input
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [schedpatch]
    verbs: [get]
---
# Events about a Node belong in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedpatch-events
  namespace: default
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedpatch
  namespace: kube-system
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedpatch}
subjects:
  - {kind: ServiceAccount, name: schedpatch, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedpatch-input
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedpatch-input}
subjects:
  - {kind: ServiceAccount, name: schedpatch, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedpatch-events
  namespace: default
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedpatch-events}
subjects:
  - {kind: ServiceAccount, name: schedpatch, namespace: "kube-system"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: schedpatch
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: schedpatch
      app.kubernetes.io/component: agent
  template:
    # No checksum of the patches: they arrive through the volume, since a new pod needs a working scheduler.
    metadata:
      labels:
        app.kubernetes.io/name: schedpatch
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: schedpatch
      hostNetwork: true
      enableServiceLinks: false
      priorityClassName: "system-node-critical"
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: node-role.kubernetes.io/master
          operator: Exists
        - key: node-role.kubernetes.io/etcd
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
      hostPID: true
      # A change that is under way is rolled back first.
      terminationGracePeriodSeconds: 300
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            # Any value: it is empty on kubeadm, and "true" on k3s and RKE2.
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
              - matchExpressions:
                  - {key: node-role.kubernetes.io/master, operator: Exists}
      containers:
        - name: agent
          image: "localhost/schedpatch:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --root=/host
            - --patch-dir=/etc/schedpatch
            - "--listen=127.0.0.1:10269"
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: SCHEDPATCH_CONFIGMAP, value: "kube-system/schedpatch"}
          ports:
            - {name: metrics, containerPort: 10269}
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
          resources:
            requests:
              cpu: 5m
              memory: 64Mi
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
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: host, mountPath: /host, mountPropagation: HostToContainer}
            - {name: input, mountPath: /etc/schedpatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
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
