# Train at 64 bytes and test at up to 256: which encoding holds, and which scaling rescues RoPE?
name: quickstart
data:
  train: ../build/share/ropewalk/cmake-manual   # 3.5 MB of real text that comes with CMake
model: {dim: 64, layers: 3, heads: 4}
position:
  encoding: [none, learned, sinusoidal, rope, alibi]
  base: [1e4, 5e5]
train: {length: 64, steps: 500, batch: 32, lr: 5e-3}
extend:
  scaling: [none, linear, ntk, yarn]
  factor: [2, 4]
eval:
  lengths: [64, 128, 256]
  tokens: 16384
