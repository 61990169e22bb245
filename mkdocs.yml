site_name: polymargin
site_description: Fast, self-tuning multicategory classification by margins and kernels
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: |
  *.py
  __pycache__/

# The pages ask nothing of other hosts: fonts are the reader's own, and formulas are plain text.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [wide.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

hooks: [docs/gallery.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/docstrings.py]
            docstring_style: null
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - choosing.md
      - conversions.md
      - examples.md
      - troubleshooting.md
  - Use:
      - estimators.md
      - command-line.md
      - tuning.md
      - scale.md
      - dask.md
      - decisions.md
      - report.md
      - plots.md
      - model-file.md
  - Models:
      - losses.md
      - kernels.md
      - penalties.md
      - anova.md
      - robust.md
      - local.md
      - treatment.md
      - extending.md
  - Theory:
      - mathematics.md
      - methods.md
      - consistency.md
  - Reference:
      - api/estimators.md
      - api/parts.md
      - api/tools.md
      - benchmarks.md
      - feature-times.md
      - studies.md
      - architecture.md
