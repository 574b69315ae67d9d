# Get a booted node ready for kubeadm: containerd, the kubelet's unit and kubeadm's settings.
#   prepare.sh VERSION ADDRESS API_ADDRESS SYNC_FREQUENCY
set -eu
version=$1 address=$2 api_address=$3 sync_frequency=$4
until systemctl is-system-running 2>/dev/null | grep -qE 'running|degraded'; do sleep 0.05; done

# As on a real node, no control-plane component is on the PATH.
ln -s /opt/lab/bin/kubeadm /opt/lab/bin/kubelet /usr/local/bin

# An unprivileged node may not set cgroup limits, AppArmor profiles or OOM scores.
cat >/etc/containerd/config.toml <<CONF
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.k8s.io/pause:lab"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  disable_hugetlb_controller = true
CONF
mkdir -p /etc/systemd/system/containerd.service.d /etc/cni/net.d
printf '[Service]\nExecStartPre=\nOOMScoreAdjust=0\n' >/etc/systemd/system/containerd.service.d/lab.conf
# Only hostNetwork pods run here; this file just lets the node report Ready.
echo '{"cniVersion":"0.4.0","name":"lab","plugins":[{"type":"loopback"}]}' >/etc/cni/net.d/10-lab.conflist
# Any other pod fails to get a network. Without a plugin to take that down, the kubelet would try for ever.
mkdir -p /opt/cni/bin
printf '#!/bin/sh\n[ "$CNI_COMMAND" = DEL ]\n' >/opt/cni/bin/loopback
chmod +x /opt/cni/bin/loopback

# The data is thrown away, and a lone member has nobody to send heartbeats to.
echo 'DAEMON_ARGS=--unsafe-no-fsync --heartbeat-interval=500 --election-timeout=2500' >/etc/default/etcd

cat >/etc/systemd/system/kubelet.service <<CONF
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \$KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=2
CONF

for unit in containerd etcd kubelet lab-kubelet; do
    mkdir -p /etc/systemd/system/$unit.service.d
    printf '[Service]\nEnvironment=GOGC=%s GOMAXPROCS=%s\n' "$GOGC" "$GOMAXPROCS" \
        >/etc/systemd/system/$unit.service.d/go.conf
done

# These two only back the tests. Mounting their programs spares each node from importing 170 MB of images.
mkdir /opt/lab/patches
for component in kube-apiserver kube-controller-manager; do
    cat >/opt/lab/patches/$component.yaml <<CONF
spec:
  containers:
  - name: $component
    env: [{name: GOGC, value: "$GOGC"}, {name: GOMAXPROCS, value: "$GOMAXPROCS"}]
    volumeMounts:
    - {name: programs, mountPath: /usr/local/bin, readOnly: true}
    - {name: libraries, mountPath: /lib/x86_64-linux-gnu, readOnly: true}
  volumes:
  - {name: programs, hostPath: {path: /opt/lab/bin}}
  - {name: libraries, hostPath: {path: /lib/x86_64-linux-gnu}}
CONF
done
# A probe every second would be a quarter of an idle node's CPU time.
echo 'spec: {containers: [{name: kube-apiserver, readinessProbe: {periodSeconds: 30}}]}' \
    >/opt/lab/patches/kube-apiserver-probe.yaml

# The API server leaves loopback free, for the stand-ins to offer it there as their distros do.
cat >/opt/lab/kubeadm.yaml <<CONF
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $api_address}
patches: {directory: /opt/lab/patches}
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  kubeletExtraArgs: {node-ip: $address, enforce-node-allocatable: ""}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: v$version
etcd: {external: {endpoints: ["http://127.0.0.1:2379"]}}
apiServer:
  certSANs: [127.0.0.1, localhost]
  extraArgs: {bind-address: $api_address}
controllerManager:
  extraArgs: {leader-elect: "false", node-monitor-period: 1s}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
syncFrequency: $sync_frequency
CONF

ip addr add 10.96.0.1/32 dev lo
systemctl daemon-reload
systemctl start containerd
