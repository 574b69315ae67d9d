summary: HAMi, for sharing NVIDIA GPUs
notes:
- This suits HAMi up to 2.10. From 2.11 the extender listens only inside HAMi's own pod, so use HAMi's own scheduler.
- 31998 is a NodePort. Where kube-proxy does not serve those on 127.0.0.1 (IPVS, nftables), use
  --extender hami=https://CLUSTER_IP, with its Service's address.
- Save the CA from HAMi's TLS Secret (the key ca, or ca.crt with cert-manager) as /etc/schedpatch/hami/ca.crt. With
  cert-manager or a cluster IP, add --set hami.tlsConfig.serverName=SERVICE.NAMESPACE.svc.
extender:
  urlPrefix: https://127.0.0.1:31998
  filterVerb: filter
  bindVerb: bind
  weight: 1
  enableHTTPS: true
  tlsConfig:
    caFile: /etc/schedpatch/hami/ca.crt
  nodeCacheCapable: true
  httpTimeout: 30s
  managedResources:
  - {name: nvidia.com/gpu, ignoredByScheduler: true}
  - {name: nvidia.com/gpumem, ignoredByScheduler: true}
  - {name: nvidia.com/gpucores, ignoredByScheduler: true}
  - {name: nvidia.com/gpumem-percentage, ignoredByScheduler: true}
  - {name: nvidia.com/priority, ignoredByScheduler: true}
