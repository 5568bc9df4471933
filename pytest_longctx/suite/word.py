"""The body of a Word file as text, as it reads with tracked changes accepted."""

import re
from collections.abc import Iterator
from typing import IO, Any

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
# What Word does not show: tracked removals, and the second copy of each text box.
_UNSEEN = {
    f"{_W}del",
    f"{_W}moveFrom",
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_LEVELS = 9


def word_text(file: IO[bytes]) -> str:
    import docx

    document = docx.Document(file)
    return "\n\n".join(_blocks(document.element.body, _Numbering(document)))


def _blocks(element: Any, numbering: "_Numbering") -> Iterator[str]:
    """Paragraphs and tables in reading order, with a line for each table row."""
    for child in element:
        if child.tag == f"{_W}tbl":
            yield "\n".join(
                " | ".join(" ".join(_blocks(cell, numbering)) for cell in _nearest(row, "tc"))
                for row in _nearest(child, "tr")
            )
        elif child.tag == f"{_W}p":
            removed = child.find(f"{_W}pPr/{_W}rPr/{_W}del") is not None
            label = "" if removed else numbering.next_label(child)
            if text := "".join(run.text for run in _nearest(child, "r")).strip():
                yield f"{label} {text}".lstrip()
            for box in _nearest(child, "txbxContent"):
                yield from _blocks(box, numbering)
        elif child.tag not in _UNSEEN:
            yield from _blocks(child, numbering)


def _nearest(element: Any, tag: str) -> Iterator[Any]:
    """The outermost descendants with a tag, through links, content controls and insertions."""
    for child in element:
        if child.tag == _W + tag:
            yield child
        elif child.tag not in _UNSEEN:
            yield from _nearest(child, tag)


def _setting(element: Any, path: str) -> str | None:
    found = None if element is None else element.find(_W + path.replace("/", f"/{_W}"))
    return None if found is None else str(found.get(f"{_W}val"))


def _by(key: str, parents: list[Any], tag: str) -> dict[str | None, Any]:
    return {each.get(_W + key): each for one in parents for each in one.iterchildren(_W + tag)}


class _Numbering:
    """Automatic clause numbers, which Word computes for display and leaves out of the text."""

    def __init__(self, document: Any) -> None:
        links = document.part.rels.values()
        parts = [each.target_part.element for each in links if each.reltype.endswith("/numbering")]
        self._styles = _by("styleId", [document.styles.element], "style")
        self._lists = _by("numId", parts, "num")
        self._schemes = _by("abstractNumId", parts, "abstractNum")
        self._counts: dict[str | None, dict[int, int]] = {}
        self._begun: set[tuple[str | None, int]] = set()

    def next_label(self, paragraph: Any) -> str:
        """Count a paragraph in its list, and give its label, such as `7.2` or `(b)`."""
        name = self._inherited(paragraph, "pPr/numPr/numId")
        depth = int(self._inherited(paragraph, "pPr/numPr/ilvl") or 0)
        scheme = _setting(self._lists.get(name), "abstractNumId")
        if scheme not in self._schemes:
            return ""
        overrides = _by("ilvl", [self._lists[name]], "lvlOverride")
        levels = _by("ilvl", [self._schemes[scheme], *overrides.values()], "lvl")
        counts = self._counts.setdefault(scheme, {})
        for deeper in range(depth + 1, _LEVELS):
            counts.pop(deeper, None)
        for level in range(min(depth + 1, _LEVELS)):
            start = int(_setting(levels.get(str(level)), "start") or 1)
            counts[level] = counts[level] + (level == depth) if level in counts else start
        restart = _setting(overrides.get(str(depth)), "startOverride")
        if restart and (name, depth) not in self._begun:
            counts[depth] = int(restart)
        self._begun.add((name, depth))

        def number(found: re.Match[str]) -> str:
            level = int(found[1]) - 1
            return _spelled(counts.get(level, 1), _setting(levels.get(str(level)), "numFmt") or "")

        own = levels.get(str(depth))
        if _setting(own, "numFmt") == "bullet":
            return "-"
        return re.sub(r"%([1-9])", number, _setting(own, "lvlText") or "")

    def _inherited(self, paragraph: Any, path: str) -> str | None:
        value, style = _setting(paragraph, path), _setting(paragraph, "pPr/pStyle")
        for _ in self._styles:  # A bound, as damaged styles can be based on each other.
            if value is not None or style is None:
                break
            value, style = (_setting(self._styles.get(style), each) for each in (path, "basedOn"))
        return value


def _spelled(number: int, style: str) -> str:
    text = f"{number:02}" if style == "decimalZero" else str(number)
    if style.endswith("Letter") and 0 < number < 1000:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif style.endswith("Roman") and 0 < number < 4000:
        text = ""
        for sign, value in _ROMAN.items():
            times, number = divmod(number, value)
            text += sign * times
    return text.upper() if style.startswith("upper") else "" if style == "none" else text
