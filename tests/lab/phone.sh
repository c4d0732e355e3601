#!/usr/bin/env bash
# Runs adbd and an adb server until standard input closes. Start it in namespaces of its own:
#   unshare -Urnmpf --kill-child --mount-proc phone.sh BUILT WORK PYTHON
# Then only loopback exists, and every daemon and mount ends with it.
set -euo pipefail
tools=$1/tools phone=$1/phone work=$2 python=$3 lib=lib/x86_64-linux-gnu
[ $$ = 1 ] && [ "$(ip -o link | grep -cv ' lo:\|DOWN')" = 0 ] || { echo "not confined" >&2; exit 1; }
ip link set lo up
mkdir -p "$work"/{binfmt,home,tmp,sys}
mount -t proc proc "$phone/proc"
mount --rbind /dev "$phone/dev"
mount --bind "$work/sys" "$phone/sys" # the tests write its cores and sensors
mount --bind "$work/tmp" "$phone/data/local/tmp"
mkdir -p "$work/tmp/small"
mount -t tmpfs -o size=2m none "$phone/data/local/tmp/small"

# Private to this user namespace: it lets the phone run arm64 programs.
mount -t binfmt_misc none "$work/binfmt"
sed "s#:/usr/libexec.*#:$tools/usr/bin/qemu-aarch64:F#" \
  "$tools/usr/share/qemu/binfmt.d/qemu-aarch64.conf" >"$work/binfmt/register"
"$python" "$(dirname "$0")/without_vsock.py" env -i PATH=/bin ADBD_PORT=5601 QEMU_CPU=cortex-a72 \
  /usr/sbin/chroot "$phone" /bin/adbd 2>"$work/adbd.log" &

export HOME=$work/home ADB_MDNS=0 LD_LIBRARY_PATH=$tools/usr/$lib/android:$tools/usr/$lib
"$tools/usr/bin/adb" start-server >&2
echo ready
cat
