# Made from the Helm chart by packaging/manifests/render.sh. See docs/how-to/run-the-agent.md.
---
# The running agents see this marker in their input, and remove their patches node by node.
apiVersion: v1
kind: ConfigMap
metadata:
  name: schedpatch-retire
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
data:
  retire: ""
---
apiVersion: batch/v1
kind: Job
metadata:
  name: schedpatch-retire
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
spec:
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels:
        app.kubernetes.io/name: schedpatch
        app.kubernetes.io/version: "0.3.0"
        app.kubernetes.io/component: retirement
    spec:
      # With a node's name here, the pod needs no working scheduler.
      nodeName: ""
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
      restartPolicy: Never
      containers:
        - name: wait
          image: "localhost/schedpatch:0.3.0"
          imagePullPolicy: IfNotPresent
          args: [await-retirement]
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile: {type: RuntimeDefault}
