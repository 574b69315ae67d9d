summary: TKE gpu-admission, for virtual GPUs
notes:
- It sees every pod and is not ignorable, so nothing is scheduled while it is down. Start it first.
- It expects to be the last extender. Extenders are listed in the order of their patches' names.
extender:
  urlPrefix: http://127.0.0.1:3456/scheduler
  filterVerb: predicates
  enableHTTPS: false
  nodeCacheCapable: false
