"""The report's HTML. Every text passes through `escape` here, and nothing is fetched."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from io import BytesIO

from matplotlib.figure import Figure

_DPI = 130
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white; margin: 0 auto;
  max-width: 68rem; padding: 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.25 }
h2 { font-size: 1.3rem; border-bottom: 2px solid #0072b2; margin-top: 2.5rem }
h3 { font-size: 1.1rem; margin: 2rem 0 .5rem }
p, ul { max-width: 48rem }
.wide { overflow: auto }
.wide:has(.scores) { max-height: 90vh }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums;
  overflow-wrap: normal }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #ddd; text-align: left }
thead th { position: sticky; top: 0; background: #f2f2f2 }
tbody th { font-weight: normal }
.scores { width: max-content }
.scores th { max-width: min(24rem, 40vw) }
.scores td { white-space: nowrap }
figure { margin: 1.5rem 0; break-inside: avoid }
figcaption { font-weight: 600 }
img { display: block; max-width: 100%; height: auto }
@media (max-width: 40rem) { table { font-size: .8rem } th, td { padding: .25rem .4rem } }
@media print { .wide:has(.scores) { max-height: none } img { min-width: 0 !important } }
"""


def tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"


def table(head: Sequence[str], rows: Iterable[Sequence[str]], n_labels: int) -> str:
    """The first `n_labels` cells of a row name it."""
    body = "".join(
        f"<tr>{''.join(tag('th' if i < n_labels else 'td', x) for i, x in enumerate(row))}</tr>"
        for row in rows
    )
    top = "".join(tag("th", name) for name in head)
    return wide(f'<table class="scores"><thead><tr>{top}</tr></thead><tbody>{body}</tbody></table>')


def wide(html: str) -> str:
    """What scrolls sideways on a phone, so that the page does not."""
    return f'<div class="wide">{html}</div>'


def image(figure: Figure, caption: str) -> str:
    figure.savefig(png := BytesIO(), format="png", dpi=_DPI)
    inches = figure.get_figwidth()
    # A figure that is too wide to be read on a phone scrolls instead.
    size = f'width="{inches * 96:.0f}" style="min-width:{inches * 34:.0f}px"'
    source = f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
    picture = wide(f'<img alt="{escape(caption)}" {size} src="{source}">')
    return f"<figure>{tag('figcaption', caption)}{picture}</figure>"


def document(title: str, parts: Iterable[str]) -> str:
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    head += f'<link rel="icon" href="data:,">{tag("title", title)}<style>{_STYLE}</style>'
    body = "\n".join([tag("h1", title), *parts])
    return f'<!doctype html>\n<html lang="en"><head>{head}</head>\n<body>\n{body}\n</body></html>\n'
