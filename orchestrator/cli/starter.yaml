# yaml-language-server: $schema=<schema>
# Check it with `ropewalk plan FILE`, run it with `ropewalk run FILE`, and see every key with `ropewalk settings`.
# A list in place of a value is an axis. After an edit, only what is new runs.
name: <name>

data:
  # A file, folder or glob, relative to this file. Its last 10% is held out for evaluation.
  train: <text>

model: {dim: 64, layers: 2, heads: 2}

position:
  encoding: [rope, alibi]   # also: none, learned, sinusoidal, t5, ...
  base: 10000               # applies to RoPE alone

train:
  length: 64
  steps: 400
  batch: 32
  lr: 4e-3
  validate_every: 100       # held-out loss while it trains
  seed: [0, 1]              # two or more seeds give intervals

extend:                     # what is changed after training
  scaling: [none, ntk, yarn]
  factor: 4                 # or auto: evaluated length / trained length
  # finetune_steps: [0, 100]

eval:
  # tasks: [loss, needle]   # needle wants train.mix: {needle: 0.5}, and more steps
  lengths: [64, 128, 256]
  tokens: 16384
