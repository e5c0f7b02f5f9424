"""The report as one HTML page, which needs no other file and no network."""

import base64
import hashlib
import html
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TextIO, TypeAlias

from warpcli import __version__
from warpcli.jobs.job import Thumbnail
from warpcli.jobs.report.outliers import RULE, ScoreSummary
from warpcli.runtime.plurals import counted

Row: TypeAlias = Mapping[str, Any]

# In the page's order. A job is in the first that fits it.
_GROUPS = ("failed", "outlier", "warned", "not run", "other")
_STATUSES = ("done", "up to date", "not run", "failed")

_STYLE = """
:root { color-scheme: light dark; font: 14px/1.45 system-ui, sans-serif; }
body { margin: 0 auto; padding: 0 1rem 2rem; max-width: 75rem; }
h1 { font-size: 1.4rem; margin-bottom: .3rem; }
p { margin: .15rem 0; overflow-wrap: anywhere; white-space: pre-wrap; }
small, .rule { opacity: .75; }
table { margin: .5rem 0; border-collapse: collapse; }
th, td { padding-right: 1.5rem; text-align: left; overflow-wrap: anywhere; }
nav { position: sticky; top: 0; z-index: 1; padding: .6rem 0; background: Canvas; }
input { width: min(28rem, 70%); margin-right: .6rem; padding: .35rem; font: inherit; }
article { display: flex; flex-wrap: wrap; gap: .3rem 1rem; margin: .4rem 0; padding: .5rem;
  border-left: 5px solid var(--mark, #8886); background: #8881;
  content-visibility: auto; contain-intrinsic-size: auto 128px; }
article[hidden] { display: none; }
article div { flex: 1 1 20rem; min-width: 0; }
figure { flex: 0 1 400px; margin: 0; }
img { display: block; max-width: 100%; height: auto; }
b { padding: .05rem .45rem; border-radius: 3px; color: #fff; background: var(--mark, #59636e); }
.failed { --mark: #cf222e; } .outlier { --mark: #8250df; } .warned { --mark: #9a6700; }
"""

_SCRIPT = """
const box = document.querySelector("input"), count = document.querySelector("output");
const jobs = Array.from(document.querySelectorAll("article"), job => [job, job.textContent.toLowerCase()]);
function filter() {
  const words = box.value.toLowerCase().split(/\\s+/);
  for (const [job, text] of jobs) job.hidden = !words.every(word => text.includes(word));
  count.value = `${jobs.filter(([job]) => !job.hidden).length} of ${jobs.length}`;
}
box.addEventListener("input", filter);
filter();
"""

_DIGEST = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_HEAD = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{_DIGEST}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="warpcli {__version__}">
<title>warpcli report</title>
<style>{_STYLE}</style>
<h1>warpcli report</h1>
"""
_SCORE = (
    "Alignment is the normalised mutual information of an output and its reference (-r, or the last "
    "transform's target=): 0 if unrelated, 1 if identical."
)
_FILTER = (
    '<nav><input type="search" aria-label="Filter" placeholder="Filter by any words"><output></output></nav>'
)


def _escaped(text: str) -> str:
    """Escape HTML, and spell out control characters, such as a right-to-left mark that disguises a name."""
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    return html.escape(text)


def _thumbnail(row: Row) -> Thumbnail:
    return Thumbnail(*row.get("thumbnail", ()))


def _status(row: Row) -> str:
    return ("not run" if row["error"] else "up to date") if row["status"] == "skipped" else str(row["status"])


def _summaries(rows: Iterable[Row]) -> dict[str, ScoreSummary]:
    scores: dict[str, array[float]] = defaultdict(lambda: array("d"))
    for row in rows:
        if (score := _thumbnail(row).score) is not None:
            scores[row["step"]].append(score)
    return {step: ScoreSummary.of(values) for step, values in scores.items()}


def _group(row: Row, summaries: Mapping[str, ScoreSummary]) -> str:
    if row["error"]:
        return _status(row)
    if (score := _thumbnail(row).score) is not None and summaries[row["step"]].is_outlier(score):
        return "outlier"
    return "warned" if row["warnings"] else "other"


def _tally(rows: Iterable[Row], groups: Counter[str]) -> str:
    statuses, warned = Counter[str](), 0
    for row in rows:
        statuses[_status(row)] += 1
        warned += bool(row["warnings"])
    ended = ", ".join(f"{statuses[status]} {status}" for status in _STATUSES if statuses[status])
    doubtful = f"{counted(groups['outlier'], 'outlier')}, {warned} with warnings"
    return f"<p><strong>{counted(statuses.total(), 'job')}: {ended}. {doubtful}.</strong></p>\n"


def _scoring(summaries: Mapping[str, ScoreSummary]) -> Iterator[str]:
    yield f'<p class="rule">{_SCORE} {RULE if summaries else "No job has a score."}</p>\n'
    if summaries:
        yield "<table><tr><th>step<th>scores<th>median<th>outlier below\n"
        for step, (count, median, lowest) in summaries.items():
            limit = "too few to tell" if lowest is None else f"{lowest:.3f}"
            yield f"<tr><td>{_escaped(step)}<td>{count}<td>{median:.3f}<td>{limit}\n"
        yield "</table>\n"


def _figure(thumbnail: Thumbnail) -> str:
    if not thumbnail.webp:
        return "<figure><small>No thumbnail</small></figure>"
    width, height = thumbnail.size
    source = f"data:image/webp;base64,{thumbnail.webp}"
    return f'<figure><img loading="lazy" alt="" width="{width}" height="{height}" src="{source}"></figure>'


def _article(row: Row, group: str) -> str:
    thumbnail = _thumbnail(row)
    marks = " ".join(f"<b>{mark}</b>" for mark in [*[group] * (group in ("outlier", "warned")), _status(row)])
    facts = [f"alignment {thumbnail.score:.3f}"] if thumbnail.score is not None else []
    facts += [row["step"], *[f"{row['seconds']:.2f} s"] * bool(row["seconds"])]
    lines = [("Output", row["output"]), ("Input", row["input"]), ("Error", row["error"])]
    lines += [("Warning", message) for message in row["warnings"]]
    lines.append(("No comparison" if thumbnail.webp else "Not drawn", thumbnail.problem))
    return "\n".join(
        [
            f'<article class="{group.replace(" ", "-")}">{_figure(thumbnail)}<div>',
            f"<p>{marks} {' &middot; '.join(map(_escaped, facts))}</p>",
            *(f"<p><small>{label}:</small> {_escaped(text)}</p>" for label, text in lines if text),
            "</div></article>\n",
        ]
    )


def write_page(file: TextIO, rows: Iterable[Row]) -> None:
    """Write the page. `rows` is iterated several times, and never held in memory."""
    summaries = _summaries(rows)
    groups = Counter(_group(row, summaries) for row in rows)
    file.writelines([_HEAD, _tally(rows, groups), *_scoring(summaries), _FILTER, "\n<main>\n"])
    for group in filter(groups.__contains__, _GROUPS):
        file.writelines(_article(row, group) for row in rows if _group(row, summaries) == group)
    file.write(f"</main>\n<script>{_SCRIPT}</script>\n</html>\n")
