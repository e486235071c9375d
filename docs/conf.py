"""Settings of the manual. Build it with ``sphinx-build -W docs docs/_build``; it needs no network."""

import optclass

project = "optclass"
release = optclass.__version__

extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]

html_theme = "furo"
html_title = f"optclass {release}"
html_show_copyright = False

myst_enable_extensions = ["amsmath", "colon_fence", "deflist", "dollarmath"]
myst_heading_anchors = 3

nb_execution_mode = "auto"
nb_execution_timeout = 600  # The first run compiles the kernels.
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_output_stderr = "remove"

# scikit-learn adds these methods, whose docstrings link to its own manual.
_ROUTED = ("fit", "partial_fit", "predict", "score", "transform", "inverse_transform")
_ROUTING = ", ".join(f"set_{method}_request" for method in _ROUTED)
autodoc_default_options = {"members": True, "show-inheritance": True, "exclude-members": _ROUTING}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False
