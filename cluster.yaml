# A CPU head and up to eight GPU workers on AWS. From the project's folder:
#
#   aws cloudformation deploy --template-file cluster-roles.yaml --stack-name raysst \
#     --capabilities CAPABILITY_NAMED_IAM --region us-west-2
#   pip wheel --no-deps --wheel-dir dist . && ray up cluster.yaml
#
# docs/cluster.md has the next steps.
cluster_name: raysst
max_workers: 8
upscaling_speed: 1.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

available_node_types:
  head:
    resources: {CPU: 0}  # keeps members off the node that holds the driver
    node_config:
      InstanceType: m6i.2xlarge
      IamInstanceProfile: {Name: raysst-head}
      # Ray's default image is Ubuntu 18.04, which is too old for torch's wheels.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3}
  gpu_worker:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      IamInstanceProfile: {Name: raysst-worker}
      ImageId: *image
      BlockDeviceMappings: *disk
head_node_type: head

file_mounts:
  ~/raysst-wheel: ./dist

initialization_commands: []

setup_commands:
  - python3 -m pip install --user uv
  - test -d ~/venv || python3 -m uv venv --python 3.11.13 ~/venv  # Ray needs one patch version
  - grep -q '~/venv/bin' ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH' >> ~/.bashrc

head_setup_commands:
  - &install >-
    python3 -m uv pip install --python ~/venv/bin/python --compile-bytecode
    --reinstall-package raysst ~/raysst-wheel/raysst-0.1.0-py3-none-any.whl
    'ray[serve]==2.61.0' torch==2.13.0 transformers==5.27.1 boto3

worker_setup_commands:
  - *install

# The dashboard listens on the head's loopback only. `ray dashboard cluster.yaml` tunnels to it.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076
    --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
