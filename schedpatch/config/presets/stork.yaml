summary: Stork, for placing pods near their Portworx volumes
notes:
- Stork's own config is for a second scheduler. Here it sees every pod, so it is ignorable and has 900ms in place of 5m.
extender:
  urlPrefix: http://stork-service.kube-system.svc:8099
  filterVerb: filter
  prioritizeVerb: prioritize
  weight: 5
  enableHTTPS: false
  nodeCacheCapable: false
  ignorable: true
  httpTimeout: 900ms
