"""Sphinx settings. The site builds without the network, so it uses no intersphinx."""

import graphprop

project = "graphprop"
release = graphprop.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]

myst_heading_anchors = 3  # GitHub's anchors, so that one link works in both places
smartquotes = False  # they would turn an option's "--" into a dash

default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
napoleon_google_docstring = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = project
html_show_copyright = False
