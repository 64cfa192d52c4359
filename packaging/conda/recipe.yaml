# Builds the checkout's last commit, for CPUs. Use a new output folder each time, or it builds the clone that it kept.
#   rattler-build build --recipe packaging/conda --channel conda-forge --output-dir /tmp/ropewalk-conda
package:
  name: ropewalk
  version: 0.4.0

source:
  git: ../..

build:
  number: 0
  script:
    - cmake -B build -G Ninja $CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=$PREFIX -DCMAKE_PREFIX_PATH=$PREFIX -DROPEWALK_PYTHON=python3
    - cmake --build build --parallel $CPU_COUNT
    - cmake --install build
    - mkdir -p $SP_DIR && echo ../../../share/ropewalk/python > $SP_DIR/ropewalk.pth

requirements:
  build:
    - gxx_linux-64 14.*
    - sysroot_linux-64 2.28.*
    - cmake 4.2.*
    - ninja 1.13.*
  host:
    - libtorch ==2.10.0 cpu_mkl*
    - openmpi 5.0.*
    - sqlitecpp 3.3.3.*
    - libsqlite
    - yaml-cpp 0.8.0.*
    - cli11 2.5.*
    - nlohmann_json 3.12.*
    - fmt 12.*
    - openssl 3.*
    - libboost-headers 1.88.*
    - prometheus-cpp 1.3.0.*
    - zlib
    - muparser 2.3.*
    - libhwy 1.4.*
    - simdutf 8.2.*
    - python 3.11.*
    - plotly 7.1.*
  run:
    - python 3.11.*
    - pytorch ==2.10.0 cpu_mkl*
    - pandas 3.*
    - optuna 4.*
    - scipy 1.*
    - matplotlib-base 3.*
    - tensorboard 2.*
    - numpy 2.*
    - huggingface_hub 1.*
    - tokenizers 0.23.*
    - jinja2 3.*
    - pyarrow-core 24.*
    - libparquet 24.*
  ignore_run_exports:
    from_package: [python]

tests:
  - script:
      - python -c "import ropewalk"
      - ropewalk init
      - ropewalk run sweep.yaml --set train.steps=50
      - test -s runs/sweep/report.html

about:
  summary: Length-extrapolation experiments on transformers
  license: MIT
  license_file: LICENSE
