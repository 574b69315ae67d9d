summary: Intel Telemetry Aware Scheduling (no longer maintained)
notes:
- It wants a client certificate signed by the cluster's CA. Issue one for it alone, never reusing the CA's
  own key, and save it on the node as /etc/schedpatch/intel-tas/client.crt and client.key.
- Issue its server a certificate for the Service's name, and save the issuer's as /etc/schedpatch/intel-tas/ca.crt.
extender:
  urlPrefix: https://tas-service.telemetry-aware-scheduling.svc.cluster.local:9001
  filterVerb: scheduler/filter
  prioritizeVerb: scheduler/prioritize
  weight: 1
  enableHTTPS: true
  tlsConfig:
    caFile: /etc/schedpatch/intel-tas/ca.crt
    certFile: /etc/schedpatch/intel-tas/client.crt
    keyFile: /etc/schedpatch/intel-tas/client.key
  managedResources:
  - name: telemetry/scheduling
    ignoredByScheduler: true
  ignorable: true
  httpTimeout: 900ms
