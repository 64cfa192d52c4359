# The checkpoint of docs/study.md, at twice the 2,048 tokens that it was trained at. This downloads 170 MB.
name: study-pythia
data:
  train: ../build/share/ropewalk/cmake-manual/module
  eval: ../build/share/ropewalk/cmake-manual/manual
model: {pretrained: EleutherAI/pythia-70m}
extend:
  - {scaling: [none, linear, ntk, dynamic, yarn, yarn_paper, llama3], factor: 2}
  - {scaling: fitted, factor: 2, fit_steps: 20}
  - {attention: [rerope, self_extend, dual_chunk]}
  # Both fine-tunings see the same number of tokens.
  - {scaling: [linear, yarn], factor: 2, finetune_method: lora, finetune_steps: 20, finetune_batch: 1}
  - {scaling: [linear, yarn], factor: 2, finetune_method: lora, finetune_steps: 20, finetune_batch: 2, finetune_positions: pose}
eval:
  - {tasks: loss, lengths: [2048, 4096], tokens: 24576}
  - {tasks: needle, lengths: [2048, 4096], tokens: 24576, samples: 4}
labels:
  scaling=ntk: NTK
  scaling=yarn: YaRN
  attention=rerope: ReRoPE
  attention=self_extend: Self-Extend
  attention=dual_chunk: Dual Chunk
  "finetune_method=lora,finetune_positions=consecutive,finetune_batch=1,finetune_steps=20,finetune_length=4096": LoRA
  "finetune_method=lora,finetune_positions=pose,finetune_batch=2,finetune_steps=20,finetune_length=2048": LoRA and PoSE
