"""Decide whether an AI agent's answers are good enough. Start with `evaluate(cases, methods)`."""

import lazy_loader

# The public names are listed in __init__.pyi. Each loads on first use, so importing evalkit is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
