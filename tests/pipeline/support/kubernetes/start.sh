#!/bin/bash
# The first process of the cluster's own namespaces, in the cluster's folder. It ends when its input does.
set -eu

if [[ ${1:-} == node ]]; then
    name=node$2
    for folder in /run /var/lib /var/log; do # some paths below these cannot be configured
        mkdir -p "$name$folder"
        mount --bind "$name$folder" "$folder"
    done
    containerd --config containerd.toml &
    until ctr -n k8s.io images import images.tar; do sleep 0.2; done
    kubelet --config "$name.yaml" --kubeconfig admin.yaml --hostname-override "$name" --node-ip "192.0.2.$2" &
    until [[ -S /var/lib/kubelet/device-plugins/kubelet.sock ]]; do sleep 0.2; done
    exec "$PYTHON" "$(dirname "$0")/device_plugin.py" "$2"
fi

busybox ip link set lo up
busybox ip address add 192.0.2.1/32 dev lo
busybox ip address add 192.0.2.2/32 dev lo

# Mounted anew, each hierarchy shows only the cluster's own cgroup.
while read -r _ folder type options _; do
    umount "$folder"
    mount -t "$type" -o "$options" cgroup "$folder"
done <<<"$(grep -E '^\S+ /sys/fs/cgroup\S* cgroup2? ' /proc/mounts)"
if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
    mkdir /sys/fs/cgroup/init
    echo $$ >/sys/fs/cgroup/init/cgroup.procs
    sed -E 's/(\w+)/+\1/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

# The kubelet wants these settings, which belong to the whole host. It gets copies, and cannot write the real ones.
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"${setting//\//-}"
    [[ ! -e /proc/sys/${setting%=*} ]] || mount --bind "${setting//\//-}" "/proc/sys/${setting%=*}"
done

mkdir etcd
mount -t tmpfs -o mode=700 tmpfs etcd
etcd --data-dir etcd &>etcd.log &
while :; do # a test may end it, to see a restart
    kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
        --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 --authorization-mode RBAC \
        --tls-cert-file cert.pem --tls-private-key-file key.pem --token-auth-file tokens.csv \
        --service-account-issuer tests --service-account-key-file key.pem --service-account-signing-key-file key.pem \
        --kubelet-preferred-address-types InternalIP --audit-policy-file audit.yaml --audit-log-path audit.log &
    echo $! >apiserver.pid
    wait $! || :
done &>apiserver.log &
until kubectl --kubeconfig admin.yaml get --raw /readyz &>/dev/null; do sleep 0.5; done
kube-scheduler --config scheduler.yaml --secure-port 0 &>scheduler.log &
kube-controller-manager --kubeconfig admin.yaml --leader-elect=false --secure-port 0 --root-ca-file cert.pem \
    &>controllers.log &
for number in 1 2; do unshare --mount bash "$0" node $number &>node$number.log & done
read -r _
