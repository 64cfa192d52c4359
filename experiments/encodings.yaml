# Every position encoding, from the same initial weights and batches, up to eight times the trained length.
name: encodings
data:
  train: ../build/share/ropewalk/cmake-manual
model: {dim: 128, layers: 4, heads: 4, kv_heads: 1}
position:
  - encoding: [none, learned, sinusoidal, rope, alibi, shaw, t5, kerple, fire, fox]
  # A new idea needs no C++: ALiBi's slopes on a power of the distance.
  - {encoding: custom, formula: "-2^(-8*(h+1)/H) * n^p", parameters: {p: [0.5, 1.5]}}
  # Three local layers, then a global one with no rotation.
  - {encoding: rope, pattern: LLLN, window: 32}
train: {length: 128, steps: 600, batch: 32, seed: [0, 1, 2]}
eval:
  lengths: [128, 256, 512, 1024]
