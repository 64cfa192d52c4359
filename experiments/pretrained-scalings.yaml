# Which scaling takes SmolLM2 past the 8,192 tokens that it was trained at? This downloads 270 MB, and wants a GPU.
name: pretrained-scalings
data:
  eval: ../build/share/ropewalk/cmake-manual
model:
  pretrained: HuggingFaceTB/SmolLM2-135M-Instruct
extend:
  - {scaling: [none, linear, ntk, yarn, yarn_paper, llama3], factor: auto}
  - {scaling: dynamic, factor: [1, 2]}
  - {attention: [rerope, self_extend, sinks], window: 2048}
eval:
  lengths: [8192, 16384, 32768]
  tokens: 327680
