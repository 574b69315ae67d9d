summary: Alibaba open-local, for local disks
notes:
- Its usual URL is a Service name, which needs cluster DNS. Without that, use
  --extender open-local=http://CLUSTER_IP:23000/scheduler.
extender:
  urlPrefix: http://open-local-scheduler-extender.kube-system:23000/scheduler
  filterVerb: predicates
  prioritizeVerb: priorities
  weight: 10
  nodeCacheCapable: true
  ignorable: true
  httpTimeout: 900ms
