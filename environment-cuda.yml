# For `./dev --cuda`: these take the place of the CPU builds in environment.yml.
name: ropewalk-cuda
channels:
  - conda-forge
dependencies:
  - libtorch=2.10.0=cuda130*
  - cuda-version=13.0
  - nccl=2
  - cuda-nvcc
  - cuda-libraries-dev
  - pip:
      # The peer, for the tests and benchmarks.
      - torch==2.11.*
