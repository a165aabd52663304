# `make docs` builds the manual into site/, and `mkdocs serve` shows it. It loads nothing from the network.
site_name: riskgraph
site_description: Which model is best, how good is it really, and is the difference real?
use_directory_urls: false # so that the pages also open as plain files
exclude_docs: /tools/
hooks: [docs/tools/hooks.py]
watch: [README.md, pipeline]

theme:
  name: material
  font: false
  palette: {primary: blue grey, accent: blue}
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [docs/tools/site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [pipeline]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

# The site has the repository's layout, so these paths start at its root.
nav:
  - README.md
  - Start:
      - docs/tutorial.md
      - docs/tuning.md
      - docs/protocols.md
      - docs/forecasts.md
      - docs/from-scikit-learn.md
  - Describe a study:
      - docs/python.md
      - docs/data-files.md
      - docs/losses.md
      - docs/several-targets.md
      - docs/survival.md
      - docs/workflow.md
  - Draw conclusions:
      - docs/results.md
      - docs/history.md
      - docs/notices.md
      - docs/reports.md
      - docs/many-data-sets.md
      - docs/methods.md
  - Improve a model:
      - docs/segments-and-importance.md
      - docs/operating-points.md
      - docs/calibration.md
      - docs/thresholds-and-blends.md
      - docs/diagnostics.md
      - docs/problems.md
  - Operate:
      - docs/using-the-model.md
      - docs/store.md
      - docs/clusters.md
      - docs/large-tables.md
      - docs/submitting.md
      - docs/nightly.md
      - docs/mlflow.md
      - docs/performance.md
      - docs/shared-paths.md
  - API reference:
      - docs/reference/index.md
      - docs/reference/studies.md
      - docs/reference/models.md
      - docs/reference/schemes.md
      - docs/reference/runs.md
      - docs/reference/reports.md
      - docs/reference/diagnostics.md
      - docs/reference/problems.md
  - Contribute:
      - docs/architecture.md
      - docs/testing.md
      - docs/writing.md
