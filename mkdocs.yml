site_name: slicewise
nav:
  - Home: index.md
  - Jobs:
      - Kernel sums: kernel-sums.md
      - MMD, energy and pairwise: distances.md
      - Sliced distances: sliced-distances.md
      - Training losses: training-losses.md
      - Gradient flows: flows.md
      - Two-sample tests: two-sample-tests.md
      - Comparing tables: comparing-tables.md
      - Estimators: estimators.md
      - Beyond memory: beyond-memory.md
      - On a GPU: gpu.md
  - Reference:
      - The accuracy contract: accuracy.md
      - Kernels: kernels.md
      - Directions: directions.md
      - Command line: command-line.md
      - From other libraries: conventions.md
      - API: api.md
  - Measurements:
      - Beside the fastest peers: ratios.md
      - Benchmarks: benchmarks.md
      - Slicing experiments: poster-experiments.md
      - Flow experiments: flow-experiments.md
  - Architecture: architecture.md
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {warnings: false}
            show_source: false
            show_root_heading: true
            heading_level: 2
            filters: ["!^_"]
