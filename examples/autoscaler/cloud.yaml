# Workers on virtual machines, here Google Cloud's, from an image of yours that has Covey installed.
# Any client will do that can name a machine and give it a script to start with.
#
#   covey head --listen 0.0.0.0:7450 --autoscaler cloud.yaml

provider: commands
max_nodes: 10
idle_timeout: 10m

# In case the head is gone for good, the cloud deletes a machine once its worker's time is up.
time_limit: 8h
start: >
  gcloud compute instances create {name} --machine-type {type} --image my-covey-image
  --max-run-duration 8h15m --instance-termination-action DELETE
  --metadata-from-file startup-script=/dev/stdin

# It must succeed if there is no such machine.
stop: |
  found=$(gcloud compute instances list --filter 'name~^{name}$' --format 'value(name)') || exit
  [ -z "$found" ] || gcloud compute instances delete {name} --quiet

nodes:
  n2-standard-8:
    resources: {cpu: 8, memory: 32GiB}
    max: 10
  n2-highmem-32:
    resources: {cpu: 32, memory: 256GiB}
    max: 2
