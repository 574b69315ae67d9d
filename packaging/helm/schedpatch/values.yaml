# The patches. Each is the command-line option of the same name.
extenders: []       # NAME or NAME=URL; `schedpatch presets` lists the names
scoring: ""         # pack, most-allocated or least-allocated
weights: {}         # a resource to its weight in scoring: {nvidia.com/gpu: 10}
fillTo: 100         # with pack: the percentage up to which nodes are filled first
profile: ""         # score and spread in this profile, and leave the default one alone
spread: []          # KEY or KEY:MAXSKEW
schedulerImage: ""  # --image: another scheduler build
schedulerBinary: "" # --binary: where that image keeps its scheduler
schedulerMounts: [] # --mount: PATH[:IN_POD]
set: []             # NAME.FIELD=VALUE: one setting of an extender
schedulerArgs: []   # FLAG=VALUE
allow: []           # refusals to accept on purpose, such as workload-stranded
files: {}           # a file name to its text: --set-file 'files.site\.yaml=./site.yaml'

# Apply the cluster's SchedulerPatch resources too.
schedulerPatches: true

# Leave the nodes patched after `helm uninstall`.
keepPatches: false

# Built from packaging/Containerfile. Every control-plane node must be able to pull it, or have it loaded.
image:
  repository: localhost/schedpatch
  tag: ""  # the chart's appVersion if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

distro: ""         # only for nodes with signs of two
method: ""         # on k3s: unit or drop-in
rehearsalImage: "" # on k3s: the kube-scheduler image of the cluster's minor version, to rehearse with
timeoutSeconds: 0  # for the scheduler to come back; 0 is the distro's default
restartIntervalSeconds: 0  # between restarts for new patches; 0 is 60, or 180 on k3s
canary: true       # prove each restart with a real pod, which never runs
standby: true      # have a second scheduler place pods during each restart

# /healthz, /readyz and /metrics, on the node's network. 0.0.0.0 or :: opens them to Prometheus.
listen:
  address: 127.0.0.1
  port: 10269

# For the Prometheus Operator, whose CRDs must be installed.
monitoring:
  podMonitor: false      # this also opens listen.address, to 0.0.0.0
  prometheusRule: false  # the alerts in alerts.yaml
  labels: {}             # for both; kube-prometheus-stack needs {release: ITS_RELEASE}

# The Job with which `helm uninstall` waits for the patches to be removed.
retirement:
  nodeName: ""          # a Ready control-plane node if empty
  deadlineSeconds: 280  # keep it below Helm's --timeout
  now: false            # remove the patches now: for `helm template` and Argo CD, which run no uninstall

priorityClassName: system-node-critical
podAnnotations: {}
# No limits: a check runs the scheduler's binary in this container, and a rollback must not be starved.
resources:
  requests:
    cpu: 5m
    memory: 64Mi
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  - {key: node-role.kubernetes.io/master, operator: Exists}
  - {key: node-role.kubernetes.io/etcd, operator: Exists}
  - {key: CriticalAddonsOnly, operator: Exists}
