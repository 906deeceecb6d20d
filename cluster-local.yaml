# Machines that you already have, reached over SSH. Each needs rsync, and the same Python version
# down to its patch. Fill in the addresses and the user. Then, from the project's folder:
#
#   pip wheel --wheel-dir dist . && ray up cluster-local.yaml
#
# The machines install from those wheels alone, so build them on one of the same kind.
cluster_name: raysst

provider:
  type: local
  head_ip: 192.0.2.1
  worker_ips: [192.0.2.2]

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/id_ed25519  # Ray copies it to the head, which starts the workers

file_mounts:
  ~/raysst-wheels: ./dist

initialization_commands: []
setup_commands:
  - test -d ~/raysst-venv || python3 -m venv ~/raysst-venv
  - ~/raysst-venv/bin/pip install --quiet --no-index --find-links ~/raysst-wheels raysst
  - ~/raysst-venv/bin/pip install --quiet --no-deps --force-reinstall ~/raysst-wheels/raysst-*.whl
  - grep -qs raysst-venv ~/.profile || echo 'export PATH=~/raysst-venv/bin:$PATH' >> ~/.profile
head_setup_commands: []
worker_setup_commands: []

# `ray stop` ends every Ray process of this user on a machine. Ray's second autoscaler never starts
# this provider's workers, so the head runs the first.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
