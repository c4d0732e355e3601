#!/usr/bin/env bash
# Runs sshd until standard input closes, and writes WORK/config for its client. Start it as root, in
# namespaces of its own:  unshare -nmpf --kill-child --mount-proc sshd.sh WORK
set -euo pipefail
work=$1
[ $$ = 1 ] || { echo "not confined" >&2; exit 1; }
ip link set lo up
mount -t tmpfs none /run
mkdir -p /run/sshd "$work/cache"
for key in host id; do ssh-keygen -q -t ed25519 -N '' -f "$work/$key"; done
echo "[127.0.0.1]:2222 $(cat "$work/host.pub")" >"$work/known"
cat >"$work/config" <<END
Host board
  HostName 127.0.0.1
  Port 2222
Host stranger
  HostName 127.0.0.1
  Port 2222
  UserKnownHostsFile /dev/null
Host *
  IdentityFile $work/id
  IdentitiesOnly yes
  BatchMode yes
  UserKnownHostsFile $work/known
END
/usr/sbin/sshd -D -e -f /dev/null -h "$work/host" -o ListenAddress=127.0.0.1:2222 \
  -o "AuthorizedKeysFile=$work/id.pub" -o StrictModes=no -o UsePAM=no -o PasswordAuthentication=no \
  -o KbdInteractiveAuthentication=no -o PidFile=none -o "SetEnv=XDG_CACHE_HOME=$work/cache" \
  2>"$work/sshd.log" &
for _ in $(seq 100); do grep -qs listening "$work/sshd.log" && break; sleep 0.05; done
echo ready
cat
