summary: Aliyun gpushare, for sharing GPU memory
notes:
- 32766 is a NodePort. Where kube-proxy does not serve those on 127.0.0.1 (IPVS, nftables), use
  --extender gpushare=http://NODE_IP:32766/gpushare-scheduler.
extender:
  urlPrefix: http://127.0.0.1:32766/gpushare-scheduler
  filterVerb: filter
  bindVerb: bind
  enableHTTPS: false
  nodeCacheCapable: true
  managedResources:
  - name: aliyun.com/gpu-mem
    ignoredByScheduler: false
  ignorable: false
