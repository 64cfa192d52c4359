# For `./dev --cuda`: these replace the packages of the same name in environment.yml, or add to them.
name: ropewalk-cuda
channels:
  - conda-forge
dependencies:
  - libtorch=2.10.0=cuda130*
  - pytorch=2.10.0=cuda130*
  - cuda-version=13.0
  - nccl=2
  - cuda-nvcc
  - cuda-libraries-dev
  - cuda-nvtx-dev
