title: FlexiBiT, the book
author: The FlexiBiT book's contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", "_build", "flexibit", "tests"]

# papermill has already run the notebooks: see scripts/build_book.py.
execute:
  execute_notebooks: "off"

bibtex_bibfiles: [book/references.bib]

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath, substitution]

sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinx-mathjax-offline
  local_extensions:
    export_playground: book/playground
    export_runner: book/runner
    tidy_pages: book/extensions
  config:
    autodoc_member_order: bysource
    autodoc_typehints: description
    autodoc_typehints_description_target: documented
    autodoc_preserve_defaults: true
    python_use_unqualified_type_names: true
    bibtex_reference_style: author_year
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_static_path: [book/static]
    html_theme_options:
      navbar_persistent: []
      home_page_in_toc: true
    napoleon_numpy_docstring: false  # or each docstring is parsed twice, which undoes tidy_pages
    napoleon_use_ivar: true
    nb_code_prompt_show: Show the solution
    nb_code_prompt_hide: Hide the solution
    nb_merge_streams: true
