"""Reads what `report` and `metrics` write, as their consumers would."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from html.parser import HTMLParser

import pytest
from harness import PATIENCE_S, ROOT


@dataclass
class Element:
    tag: str
    attributes: dict
    text: str = ""  # up to the next tag


@dataclass
class Page(HTMLParser):
    source: str
    elements: list = field(default_factory=list)
    text: str = ""

    def __post_init__(self):
        super().__init__()
        self.current = None
        self.feed(self.source)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.current = Element(tag, dict(attrs))
        self.elements.append(self.current)

    def handle_endtag(self, _tag):
        self.current = None

    def handle_data(self, data):
        self.text += data
        if self.current:
            self.current.text += data

    def find(self, tag, style=None):
        return [
            element
            for element in self.elements
            if element.tag == tag and style in (None, element.attributes.get("class"))
        ]

    def lines(self, style):
        """The points of each line with this class."""
        return [
            [tuple(map(float, pair.split(","))) for pair in line.attributes["points"].split()]
            for line in self.find("polyline", style)
        ]


def samples(text):
    """Prometheus text as a dict of series to value."""
    pairs = [line.rsplit(" ", 1) for line in text.split("\n")[:-1] if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs), "a series is repeated"
    return {series: float(value) for series, value in pairs}


def labels(series):
    pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', series)
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in pairs}


def promtool_complaints(text):
    program = shutil.which("promtool", path=f"{os.environ['PATH']}:{ROOT / '.deps/bin'}")
    if not program:
        pytest.skip("needs promtool, which ./dev test fetches")
    done = subprocess.run(
        [program, "check", "metrics"],
        input=text,
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE_S,
    )
    return done.stdout + done.stderr or done.returncode or None
