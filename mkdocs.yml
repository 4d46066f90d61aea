site_name: bestline
site_description: Fit a simple formula by inferring the whole function first, then projecting it.
exclude_docs: |
  tools/
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn, absolute_links: warn}
theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
plugins: [search, offline]
extra:
  generator: false
  polyfills: [assets/iframe-worker.js]
extra_css: [assets/manual.css]
markdown_extensions:
  - tables
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
  - mathml:MathML
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - Estimate an effect: effects.md
      - Fit a curve: curves.md
      - Calibrate an assay: assay.md
      - Find the best setting: best-setting.md
      - Fit proportions and counts: counts.md
      - Allow for groups and time: groups-and-time.md
      - Use imperfect measurements: imperfect-data.md
      - Check a fit: checking.md
      - Use your own model: own-model.md
      - Come from another tool: coming-from.md
  - Explanation:
      - The method: method.md
      - The default model: default-model.md
      - The model zoo: zoo.md
      - Accuracy and calibration: accuracy.md
      - Two classic studies: classic-studies.md
      - Speed: speed.md
  - Reference:
      - Python and commands: reference.md
      - Tables, formulas and limits: files.md
      - Warnings and errors: troubleshooting.md
      - Contributing: contributing.md
