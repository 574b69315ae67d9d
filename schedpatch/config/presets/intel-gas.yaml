summary: Intel GPU Aware Scheduling (no longer maintained)
notes:
- It wants a client certificate signed by the cluster's CA. Issue one for it alone, never reusing the CA's
  own key, and save it on the node as /etc/schedpatch/intel-gas/client.crt and client.key.
- Issue its server a certificate for the Service's name, and save the issuer's as /etc/schedpatch/intel-gas/ca.crt.
extender:
  urlPrefix: https://gas-service.default.svc.cluster.local:9001
  filterVerb: scheduler/filter
  bindVerb: scheduler/bind
  weight: 1
  enableHTTPS: true
  tlsConfig:
    caFile: /etc/schedpatch/intel-gas/ca.crt
    certFile: /etc/schedpatch/intel-gas/client.crt
    keyFile: /etc/schedpatch/intel-gas/client.key
  nodeCacheCapable: true
  managedResources:
  - name: gpu.intel.com/i915
    ignoredByScheduler: false
  ignorable: true
  httpTimeout: 900ms
