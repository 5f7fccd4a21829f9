"""Tells a page's content from its navigation, controls and hidden parts."""

import re

from .dom import BLOCKS, HEADINGS, Element, TextNode, name_set

_UNDISPLAYED = re.compile(r"display\s*:\s*none")
_NOT_TEXT = name_set(
    "canvas defs desc head iframe metadata nav noscript rp script select style template title"
)
_CLUTTER_ROLES = name_set("banner complementary contentinfo navigation search toolbar")
# Permalink marks, line numbers and lists of links, as Sphinx, mdBook and their like name them.
_CLUTTER_CLASSES = name_set(
    """boring breadcrumb breadcrumbs hash-link header-anchor headerlink linenos mw-editsection
    prev-next-area prev-next-footer skip-link sphinxsidebar sr-only toctree-wrapper viewcode-link
    visually-hidden"""
)
# Authors use these names in their content too, so they apply only if no main content is marked.
_LAYOUT_NAMES = name_set("aside footer menu navbar navfooter navheader related sidebar toc")
_FOLDING_NAME = re.compile(
    r"accordion|answer|collaps|faq|question|spoiler|tab-?pane", re.IGNORECASE
)
_PAGE = ("html", "body")
_TARGET_ATTRIBUTES = ("aria-controls", "data-target", "data-bs-target")


def prune(content: Element, *, whole_page: bool) -> None:
    """Remove what is not content. `whole_page` means that the page marks no main content.

    What a click unfolds is kept, and so is the button that unfolds it, as in an FAQ.
    """
    toggles = [element for element in content.elements() if _is_toggle(element)]
    targets = " ".join(toggle.get(name) for toggle in toggles for name in _TARGET_ATTRIBUTES)
    _prune(content, whole_page, frozenset(targets.replace("#", " ").split()), folding=False)


def _prune(parent: Element, whole_page: bool, targets: frozenset[str], *, folding: bool) -> None:
    """`folding` means that `parent` is, or is within, an element that is named as an accordion."""
    kept: list[Element | TextNode] = []
    after_toggle = False
    for node in parent.children:
        if isinstance(node, Element):
            named = node.tag not in _PAGE and _FOLDING_NAME.search(node.get("class")) is not None
            inside = folding or named
            unfolds = inside or after_toggle or node.get("id") in targets
            if (
                _is_clutter(node, whole_page)
                or (node.tag == "button" and not _is_question(node, parent, folding=inside))
                or (_is_hidden(node) and not _is_panel(node, unfolds=unfolds))
            ):
                continue
            after_toggle = _is_toggle(node) or any(map(_is_toggle, node.children))
            outer = whole_page and node.tag not in ("article", "section")
            _prune(node, outer, targets, folding=inside)
        kept.append(node)
    parent.children = kept


def _is_clutter(element: Element, whole_page: bool) -> bool:
    if element.tag in _PAGE:
        return False
    if element.tag in _NOT_TEXT or (whole_page and element.tag in _LAYOUT_NAMES):
        return True
    return bool(element.attributes) and (
        element.get("role") in _CLUTTER_ROLES
        or not _CLUTTER_CLASSES.isdisjoint(element.classes)
        or (whole_page and not _LAYOUT_NAMES.isdisjoint([element.get("id"), *element.classes]))
        or (element.get("href")[:1] == "#" and element.text() in ("#", "\u00b6", "\u00a7"))
    )


def _is_hidden(element: Element) -> bool:
    return (
        bool(element.attributes)
        and element.tag not in _PAGE
        and (
            element.get("aria-hidden") == "true"
            or "hidden" in element.attributes
            or _UNDISPLAYED.search(element.get("style")) is not None
        )
    )


def _is_panel(element: Element, *, unfolds: bool) -> bool:
    """Whether a hidden element is text that a click shows, and not an icon or a dialog."""
    if element.get("role") in ("region", "tabpanel") or element.get("hidden") == "until-found":
        return True
    return unfolds and element.tag in BLOCKS and element.get("role") not in ("dialog", "menu")


def _is_toggle(node: Element | TextNode) -> bool:
    """Whether a click on it shows a part of the page, and not a menu."""
    if isinstance(node, TextNode) or not node.attributes or "aria-haspopup" in node.attributes:
        return False
    return (
        "aria-expanded" in node.attributes
        or "aria-controls" in node.attributes
        or node.get("role") == "tab"
        or "collapse" in (node.get("data-toggle"), node.get("data-bs-toggle"))
    )


def _is_question(button: Element, parent: Element, *, folding: bool) -> bool:
    """Whether a button's words are content, as those of "Copy" or "Send" are not."""
    if "copy" in button.get("class").lower():
        return False
    titled = parent.tag in HEADINGS or parent.tag in ("dt", "summary", "th")
    return folding or titled or _is_toggle(button) or button.text().endswith(("?", "\uff1f"))
