# Workers on hosts that you can reach by SSH with no password. Each needs Covey installed.
#
#   covey head --listen 0.0.0.0:7450 --autoscaler ssh.yaml

provider: commands
start: ssh -o BatchMode=yes -o ConnectTimeout=10 {host} bash
# 255 means that the host is out of reach. A worker there ends by itself.
stop: ssh -o BatchMode=yes -o ConnectTimeout=10 {host} bash || [ $? = 255 ]
setup: source ~/venv/bin/activate

nodes:
  desktop:
    resources: {cpu: 8, memory: 16GiB}
    hosts: [desk1, desk2, desk3]
    # Leaves the rest to whoever sits there.
    worker: nice covey worker --cpus 8 --memory-limit 16GiB
  server:
    resources: {cpu: 32, gpu: 4, memory: 256GiB}
    hosts: [gpu1]
