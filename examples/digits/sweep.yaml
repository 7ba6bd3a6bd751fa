# Tunes a support vector machine on handwritten digits:
#
#   covey run examples/digits/sweep.yaml

name: digits

# This is the Python that sees Debian's python3-sklearn. Any with scikit-learn will do.
command: /usr/bin/python3 train.py --c {c} --gamma {gamma}

parameters:
  c: {min: 0.1, max: 100, log: true}
  gamma: {min: 1e-5, max: 1e-2, log: true}

objective: {maximize: accuracy}
search: random
trials: 24
seed: 7
