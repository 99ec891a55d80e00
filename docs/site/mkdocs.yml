# From the root of the clone: mkdocs build -f docs/site/mkdocs.yml
site_name: xassess
docs_dir: ..
site_dir: ../../build/docs
use_directory_urls: false
exclude_docs: |
  /site/
  *.py
  __pycache__/
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - tour.md
  - Your data: [pairing.md, time.md, place.md, values.md]
  - Scores: [scoring.md, metrics.md, forecasts.md, ensembles.md, intervals.md, comparing.md]
  - Validation: [choosing-validation.md, folds.md, cross-validation.md, maps.md]
  - Working with it: [figures.md, dask.md, migrating.md]
  - Reference: [api.md, performance.md, architecture.md]
