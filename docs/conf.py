"""Sphinx's settings. `make docs` builds a site that needs no network."""

from manyfit import __version__ as release

project = "manyfit"
html_title = f"manyfit {release}"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = html_show_sourcelink = False
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar, napoleon_use_param = True, False
