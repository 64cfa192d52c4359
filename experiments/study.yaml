# The small models of docs/study.md, which says how to set its corpus.
name: study
data:
  train: ../build/share/ropewalk/cmake-manual/module
  eval: ../build/share/ropewalk/cmake-manual/manual
model: {dim: 64, layers: 2, heads: 4}
position:
  - encoding: [none, learned, sinusoidal, rope, xpos, alibi, t5, kerple, shaw, fire]
  - {encoding: fox, fox_bias: [0, 4]}   # gates that begin half shut, as in the paper, or nearly open
train:
  length: 64
  steps: 2000
  batch: 16
  optimizer: muon   # with AdamW, several encodings don't learn the needle in this many steps
  lr: [7.5e-4, 1.5e-3, 3e-3, 6e-3]
  mix: {needle: 0.5}
  seed: [0, 1, 2]
extend:
  scaling: [none, linear, ntk, yarn, llama3, fitted]
  factor: auto
eval:
  tasks: [loss, needle]
  lengths: [64, 128, 256, 512]
  tokens: 16384
  samples: 20
  key_digits: 3
select:
  over: [train.lr]
  data: ../build/share/ropewalk/cmake-manual/policy
labels:
  encoding=none: NoPE
  encoding=rope: RoPE
  encoding=xpos: xPos
  encoding=alibi: ALiBi
  encoding=t5: T5
  encoding=kerple: KERPLE
  encoding=shaw: Shaw
  encoding=fire: FIRE
  "encoding=fox,fox_bias=0": FoX
  "encoding=fox,fox_bias=4": FoX, open gates
  scaling=ntk: NTK
  scaling=yarn: YaRN
