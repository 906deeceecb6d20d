#!/usr/bin/env bash
# Usage: tests/over_ssh.sh WHEELS
#
# Brings cluster-local.yaml up over real SSH, runs a job there, and takes it down. The head and the
# worker are namespaces of this machine, with no route out. Needs Linux, root, sshd and rsync, and
# the default encoder in Hugging Face's cache. WHEELS is what `pip wheel --wheel-dir WHEELS .` made.
set -euo pipefail
project=$(realpath "$(dirname "$0")/..")

if [ $$ != 1 ]; then  # whatever starts in the new namespaces ends with this script
  scratch=$(mktemp -d /var/tmp/raysst-ssh.XXXXXX)
  trap 'rm -rf "$scratch"' EXIT
  SCRATCH=$scratch unshare --net --pid --mount-proc --kill-child "$0" "$(realpath "$1")"
  exit
fi

move_home() {  # ssh reads ~ from /etc/passwd
  sed -E "s#^(root:[^:]*:0:0:[^:]*):.*#\1:$1:/bin/bash#" /etc/passwd > "$1/.passwd"
  mount --bind "$1/.passwd" /etc/passwd
}

models=${HF_HOME:-$HOME/.cache/huggingface}
python=$(dirname "$(realpath "$project/.venv/bin/python")")
export HOME=$SCRATCH/laptop PATH=$project/.venv/bin:$PATH RAY_USAGE_STATS_ENABLED=0
mkdir -p "$HOME/.ssh" "$SCRATCH/tmp" /run/sshd
ssh-keygen -q -t ed25519 -N '' -f "$HOME/.ssh/id_ed25519"
move_home "$HOME"
cd "$HOME"
cp -r "$1" dist
cp -r "$project/jobs" .
sed 's/ssh_user: .*/ssh_user: root/' "$project/cluster-local.yaml" > cluster-local.yaml
printf '127.0.0.1 localhost\n192.0.2.1 host-1\n192.0.2.2 host-2\n' > "$SCRATCH/hosts"
mount --bind "$SCRATCH/tmp" /tmp
ip link set lo up
ip link add lan type bridge
ip address add 192.0.2.254/24 dev lan
ip link set lan up

boot() {  # runs as the first process of host $1
  local own=$SCRATCH/host-$1
  hostname "host-$1"
  move_home "$own/home"
  mount --bind "$SCRATCH/hosts" /etc/hosts
  mount --bind "$own/tmp" /tmp
  mount -t tmpfs shm /dev/shm
  until ip link set eth0 up 2>/dev/null; do sleep 0.1; done
  ip link set lo up
  ip address add "192.0.2.$1/24" dev eth0
  /usr/sbin/sshd -D -f /dev/null -h "$HOME/.ssh/id_ed25519" -o StrictModes=no -o PidFile=none \
    -o UsePAM=yes -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no &
  wait
}
export -f boot move_home

for host in 1 2; do
  home=$SCRATCH/host-$host/home
  mkdir -p "$home/.ssh" "$home/../tmp"
  cp .ssh/id_ed25519.pub "$home/.ssh/authorized_keys"
  echo "export PATH=$python:\$PATH HF_HOME=$models HF_HUB_OFFLINE=1" > "$home/.profile"
  unshare --net --pid --mount-proc --uts --ipc --kill-child bash -ec "boot $host" &
  until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/1/ns/net)" ]; do sleep 0.1; done
  ip link add "to-$host" master lan up type veth peer name eth0 netns $!
done

count() { pgrep --count --exact raylet || true; }
ray up --yes cluster-local.yaml
for _ in $(seq 900); do [ "$(count)" = 2 ] && break || sleep 1; done
[ "$(count)" = 2 ] || { echo "The worker did not start." >&2; exit 1; }
ray dashboard cluster-local.yaml > dashboard.log 2>&1 &
for _ in $(seq 60); do ray job list --address http://127.0.0.1:8265 &>/dev/null && break; sleep 1; done
mkdir job && mv jobs job && cd job
ray job submit --address http://127.0.0.1:8265 --working-dir . -- jobs/rst.py
cd "$HOME"
ls "$SCRATCH"/host-1/home/raysst-runs/*/metrics.json
ray down --yes cluster-local.yaml
for _ in $(seq 60); do [ "$(count)" = 0 ] && break || sleep 1; done
[ "$(count)" = 0 ] || { echo "Ray still runs on a host." >&2; exit 1; }
echo "The cluster came up, ran its job, and went down."
