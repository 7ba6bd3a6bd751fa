# Workers as Slurm jobs. On a host that can submit them:
#
#   covey head --listen 0.0.0.0:7450 --autoscaler slurm.yaml

provider: slurm
account: my-lab
time_limit: 4h
worker: covey worker --work-dir "${TMPDIR:-/tmp}/covey-$SLURM_JOB_ID"
setup: source ~/venv/bin/activate

nodes:
  cpu:
    resources: {cpu: 16, memory: 32GiB}
    max: 20
    partition: batch
  gpu:
    resources: {cpu: 8, gpu: 1, memory: 64GiB}
    max: 4
    partition: gpu
    sbatch_options: [--constraint=a100]
    setup: |
      module load cuda
      source ~/venv/bin/activate
