summary: TopoLVM, for LVM volumes by free capacity
notes:
- TopoLVM's chart leaves its extender and pod webhook off; turn both on.
- Older installs name the resource topolvm.cybozu.com/capacity; give those their own extender with -f.
extender:
  urlPrefix: http://127.0.0.1:9251
  filterVerb: predicate
  prioritizeVerb: prioritize
  weight: 1
  nodeCacheCapable: false
  managedResources:
  - name: topolvm.io/capacity
    ignoredByScheduler: true
