summary: Elastic GPU, for fractions of a GPU
notes:
- It has no usual URL. Use --extender elastic-gpu=http://CLUSTER_IP:39999/scheduler, with its Service's address.
extender:
  filterVerb: filter
  prioritizeVerb: priorities
  bindVerb: bind
  weight: 1
  nodeCacheCapable: true
  managedResources:
  - name: elasticgpu.io/gpu-core
  - name: elasticgpu.io/gpu-memory
