apiVersion: v2
name: schedpatch
description: Keeps kube-scheduler configured as asked on every control-plane node
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.19.0-0"
keywords: [kube-scheduler, scheduler-extender]
