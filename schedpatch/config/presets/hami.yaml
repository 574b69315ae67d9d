summary: HAMi, for sharing NVIDIA GPUs
notes:
- 31998 is a NodePort. Where kube-proxy does not serve those on 127.0.0.1 (IPVS, nftables), use
  --extender hami=https://CLUSTER_IP, with its Service's address.
- As in HAMi's own config, its certificate goes unchecked.
extender:
  urlPrefix: https://127.0.0.1:31998
  filterVerb: filter
  bindVerb: bind
  weight: 1
  enableHTTPS: true
  tlsConfig:
    insecure: true
  nodeCacheCapable: true
  httpTimeout: 30s
  managedResources:
  - {name: nvidia.com/gpu, ignoredByScheduler: true}
  - {name: nvidia.com/gpumem, ignoredByScheduler: true}
  - {name: nvidia.com/gpucores, ignoredByScheduler: true}
  - {name: nvidia.com/gpumem-percentage, ignoredByScheduler: true}
  - {name: nvidia.com/priority, ignoredByScheduler: true}
