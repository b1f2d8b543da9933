"""Finding a widget's controls and reading what it shows, as a person would."""

import html
import re

import ipywidgets as ui


def walk(widget):
    """The widget and all that is visible in it."""
    if widget.layout.display == "none":
        return
    yield widget
    children = getattr(widget, "children", ())
    for child in [children[widget.selected_index]] if isinstance(widget, ui.Stack) else children:
        yield from walk(child)


def controls(widget, description):
    return [child for child in walk(widget) if getattr(child, "description", None) == description]


def control(widget, description):
    (found,) = controls(widget, description)
    return found


def choose(widget, option):
    """Press the toggle button with this label."""
    toggles = (child for child in walk(widget) if isinstance(child, ui.ToggleButtons))
    next(toggle for toggle in toggles if option in toggle._options_labels).label = option


def markup(widget):
    return "\n".join(child.value for child in walk(widget) if isinstance(child, ui.HTML))


def text_of(source):
    """The words of a widget or of some HTML."""
    source = source if isinstance(source, str) else markup(source)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", source)).split())


def ids_in(widget):
    return re.findall(r'class="ek-id[^"]*">([^<]*)<', markup(widget))
