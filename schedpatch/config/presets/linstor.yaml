summary: LINSTOR, for placing pods near their DRBD replicas
notes:
- LINSTOR's own config is for a second scheduler. Here it sees every pod, so it is ignorable and has 900ms in place of days.
- LINSTOR runs it as that scheduler's sidecar. Run it on the nodes' own network, or give it a Service and use
  --extender linstor=http://NAME.NAMESPACE.svc:8099.
extender:
  urlPrefix: http://127.0.0.1:8099
  filterVerb: filter
  prioritizeVerb: prioritize
  weight: 5
  enableHTTPS: false
  nodeCacheCapable: false
  ignorable: true
  httpTimeout: 900ms
