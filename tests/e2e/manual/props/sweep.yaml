command: python3 train.py --depth {depth}
parameters:
  depth: {min: 1, max: 4}
objective: {maximize: accuracy}
