# To watch the autoscaler at work on one machine: each "node" is a worker here.
#
#   covey head --autoscaler local.yaml

provider: commands
start: sh
stop: sh
idle_timeout: 10s

nodes:
  here:
    resources: {cpu: 1}
    max: 4
    worker: covey worker --cpus 1
