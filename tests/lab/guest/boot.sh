# PID 1 of the node's namespaces: lay out its file system, then become systemd.
#   boot.sh NAME ADDRESS ROOTFS [HOST_PATH:NODE_PATH]...
set -eu
name=$1 address=$2 rootfs=$3
shift 3
[ "$(awk '{print $2; exit}' /proc/self/uid_map)" != 0 ] || { echo "refusing to boot as the host's root"; exit 1; }

mount --make-rprivate /
mount --bind root root
tar -C root -xf "$rootfs" --exclude='./dev/*' --exclude='./usr/share/doc/*' --exclude='./usr/share/locale/*' \
    --exclude='./usr/share/man/*/*'
cp -r guest root/opt/lab
for pair; do
    source=${pair%:*} target=root${pair##*:}
    if [ -d "$source" ]; then mkdir -p "$target"; else touch "$target"; fi
    mount --bind -o ro "$source" "$target"
done

cd root
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty; do
    touch dev/$device && mount --bind /dev/$device dev/$device
done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=0666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s null dev/kmsg

hostname "$name"
echo "$name" >etc/hostname
printf '127.0.0.1 localhost\n%s %s\n' "$address" "$name" >etc/hosts
echo 'nameserver 127.0.0.1' >etc/resolv.conf
ip link set lo up
# The far end leads nowhere, unless a cluster plugs it into its bridge.
ip link add eth0 type veth peer name eth0-peer
ip addr add "$address/24" dev eth0
ip link set eth0-peer up
ip link set eth0 up

rm -rf etc/systemd/system/*.wants etc/systemd/system/etcd2.service
# All nodes share one user's quota of 200 kernel keys, and a container cannot start once that is used up.
mkdir -p etc/systemd/system/service.d
printf '[Service]\nKeyringMode=inherit\n' >etc/systemd/system/service.d/lab.conf
mkdir .host
pivot_root . .host
umount -l /.host
mount --make-rshared /
exec env container=lab /lib/systemd/systemd
