"""Live views for Jupyter. Each is an ipywidgets box, so it can be placed in a layout of your own."""
