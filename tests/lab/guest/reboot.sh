# What a reboot does to Kubernetes. systemd itself stays up, since its end is the node's.
set -eu
systemctl stop kubelet containerd
pkill -KILL '^(containerd-shim|kube-|pause)'
while pgrep '^(containerd-shim|kube-|pause)' >/dev/null; do sleep 0.05; done
findmnt --list --noheadings --output TARGET | grep '^/run/containerd/' | sort -r | xargs -r umount --lazy
rm -rf /run/containerd
systemctl restart etcd containerd kubelet
