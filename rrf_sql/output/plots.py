"""The pictures of `--plot` and `plot`. They need matplotlib, which is optional."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rrf_sql.analysis.verdict import Tuning
from rrf_sql.builder.text import Sql, identifier, number
from rrf_sql.database.workspace import Workspace
from rrf_sql.errors import OutputError
from rrf_sql.output.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BARS, PANELS = 20, 6
CONTRIBUTIONS = {"rank", "doc_id", "list_id", "list_rank", "contribution", "status"}
STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def drawn(workspace: Workspace, subject: Tuning | Sql) -> "Figure":
    """The picture of a tuning, or of a SELECT. Its columns tell which call it came from."""
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError:
        raise OutputError("a picture needs the package matplotlib, which the extra [plot] installs") from None
    with rc_context(STYLE):
        figure = Figure(figsize=(8, 4.5), dpi=120, layout="constrained")
        if isinstance(subject, Tuning):
            _tuning(figure, subject)
            return figure
        columns = workspace.types(f"({subject})").keys()
        kinds = {
            _contributions: CONTRIBUTIONS,
            _overlap: {"scope", "list_id", "other", "overlap"},
            _means: {"list_id", "metric", "value"},
        }
        if not (draw := next((draw for draw, needed in kinds.items() if needed <= columns), None)):
            raise OutputError(
                "there is a picture for the results of explain, evaluate, tune and overlap, and not for this"
            )
        table = workspace.table(subject)
        repeats = f"SELECT count(*) > count(DISTINCT (list_id, metric)) FROM {table}"
        is_by_query = draw is _means and ("query_id" in columns or workspace.value(repeats))
        (_gains if is_by_query else draw)(figure, workspace, table)
    return figure


def as_bytes(figure: "Figure", kind: str) -> bytes:
    from matplotlib import rc_context

    with rc_context(STYLE):
        figure.savefig(picture := io.BytesIO(), format=kind)
    return picture.getvalue()


@contextmanager
def plotting(path: str | None, draw: Callable[[], "Figure"]) -> Iterator[None]:
    """Draws first, and puts the picture in place only if the block ends well too."""
    if path is None:
        yield
        return
    kind = Path(path).suffix[1:].lower()
    if kind not in ("png", "svg", "pdf"):
        raise OutputError(f"{path}: a picture is a .png, .svg or .pdf file")
    picture = as_bytes(draw(), kind)
    with ExitStack() as stack:
        stack.enter_context(replacing(path)).write_bytes(picture)
        try:
            yield
        except BrokenPipeError:
            stack.close()  # A reader that stops early, such as head, still wants the picture.
            raise


def _short(value: object) -> str:
    return str(value) if len(str(value)) <= 36 else f"{str(value)[:16]}...{str(value)[-17:]}"


def _names(workspace: Workspace, table: Sql) -> list[str]:
    return [name for (name,) in workspace.rows(f"SELECT list_id FROM {table} GROUP BY ALL ORDER BY min(rowid)")]


def _contributions(figure: "Figure", workspace: Workspace, table: Sql) -> None:
    """The best documents of the first query, each as a stack of what the lists gave it."""
    columns = workspace.types(table)
    partition = list(takewhile(lambda name: name not in {*CONTRIBUTIONS, "score"}, columns))
    keys = ", ".join(map(identifier, partition if len(partition) > 1 else columns.keys() & {"query_id"}))
    first = f"AND row({keys}) = (SELECT min(row({keys})) FROM {table})" if keys else ""
    rows = workspace.rows(
        f"""SELECT rank, doc_id, list_id, contribution, list_rank FROM {table} WHERE rank IS NOT NULL {first}
            QUALIFY dense_rank() OVER (ORDER BY rank) <= {number(BARS)} AND status = 'counted' ORDER BY rank"""
    )
    axes = figure.subplots()
    labels = {rank: f"{rank}. {_short(doc)}" for rank, doc, *_ in rows}
    ends = dict.fromkeys(((rank, side) for rank in labels for side in (False, True)), 0.0)
    for name in _names(workspace, table):
        own = [(rank, value, place) for rank, _, list_id, value, place in rows if list_id == name]
        starts = [ends[rank, value < 0] for rank, value, _ in own]
        bars = axes.barh([list(labels).index(rank) for rank, _, _ in own], [value for _, value, _ in own], left=starts)
        axes.bar_label(bars, [f"{place:g}" for _, _, place in own], label_type="center", color="white", fontsize=8)
        ends.update({(rank, value < 0): start + value for (rank, value, _), start in zip(own, starts, strict=True)})
        bars.set_label(f" {_short(name)}")  # A legend skips a label that starts with an underscore.
    axes.set_yticks(range(len(labels)), labels.values())
    axes.invert_yaxis()
    axes.margins(y=0.01)
    name = keys and workspace.value(f"SELECT concat_ws(',', {keys}) FROM {table} WHERE TRUE {first}")
    query = f" for query {_short(name)}" if keys else ""
    axes.set(title=f"What each list contributes{query}", xlabel="contribution (the numbers are ranks in each list)")
    figure.legend(loc="outside right upper", frameon=False)


def _means(figure: "Figure", workspace: Workspace, table: Sql) -> None:
    """A panel for each metric, with a bar for each run."""
    metrics = workspace.rows(
        f"SELECT metric, list(list_id ORDER BY rowid), list(value ORDER BY rowid) FROM {table} GROUP BY ALL ORDER BY min(rowid)"
    )[:PANELS]
    for axes, (metric, names, values) in zip(
        figure.subplots(1, len(metrics) or 1, squeeze=False, sharey=True)[0], metrics, strict=False
    ):
        axes.bar_label(axes.barh(range(len(names)), values), fmt="%.3f", padding=2, fontsize=8)
        axes.set_yticks(range(len(names)), map(_short, names))
        axes.set(xlabel=metric, xlim=(0, 1.2 * (max(values) or 1)), ylim=(len(names) - 0.4, -0.6))


def _gains(figure: "Figure", workspace: Workspace, by_query: Sql) -> None:
    """For the first metric, each run's queries from its largest gain to its largest loss."""
    has_baseline = "delta" in workspace.types(by_query)
    baseline = workspace.value(f"SELECT list_id FROM {by_query} WHERE delta IS NULL") if has_baseline else None
    value = "delta" if has_baseline else "value"
    metric = workspace.value(f"SELECT metric FROM {by_query}")
    runs = workspace.rows(
        f"""SELECT list_id, list({value} ORDER BY {value} DESC) FROM {by_query} WHERE metric = ? AND {value} IS NOT NULL
            GROUP BY list_id ORDER BY min(rowid) DESC LIMIT {number(PANELS)}""",
        metric,
    )[::-1]
    figure.set_figheight(1.5 + 1.6 * len(runs))
    for axes, (name, values) in zip(
        figure.subplots(len(runs) or 1, squeeze=False, sharey=True)[:, 0], runs, strict=False
    ):
        for color, pick in (("tab:blue", max), ("tab:red", min)):
            axes.stairs([pick(one, 0) for one in values], fill=True, color=color)
        axes.set_ylabel(f"gain in {metric}" if has_baseline else metric)
        axes.margins(x=0)
        axes.axhline(0, color="black", linewidth=0.6)
        wins, losses = sum(one > 1e-12 for one in values), sum(one < -1e-12 for one in values)
        axes.set_title(
            _short(name) + ("" if baseline is None else f": {wins} wins, {losses} losses"), loc="left", fontsize=10
        )
    figure.supxlabel("queries, best first", fontsize=10)
    figure.suptitle(f"{metric} by query" + ("" if baseline is None else f", minus that of {_short(baseline)}"))


def _tuning(figure: "Figure", tuning: Tuning) -> None:
    """The evidence for the verdict, beside how much the weight of the best list matters."""
    name, best = tuning.best_single_list, tuning.best
    adds = sorted(tuning.adds.items(), key=lambda item: -item[1].mean)[:BARS]
    gains = {"over default RRF": tuning.over_default, "over the best list": tuning.over_best}
    gains |= {f"added by {_short(name)}": gain for name, gain in adds}
    figure.set_size_inches(10, max(4, 0.3 * len(gains)))
    left, right = figure.subplots(1, 2)
    means, margins = [gain.mean for gain in gains.values()], [gain.high - gain.mean for gain in gains.values()]
    left.errorbar(means, range(len(gains)), xerr=margins, fmt="o", capsize=3)
    left.axvline(0, color="black", linewidth=0.6)
    left.set_yticks(range(len(gains)), gains)
    left.locator_params(axis="x", nbins=5)
    left.set(xlabel=f"gain in {tuning.metric}, held out, with 95% intervals", ylim=(len(gains) - 0.5, -0.5))

    def share(fusion: Any) -> float:
        return float(fusion.weights[name] / sum(fusion.weights.values()))

    swept = tuning.surface[-1][0]
    curve = sorted(
        (share(one), value) for one, value in tuning.surface if (one.method, one.k) == (swept.method, swept.k)
    )
    label = "sum of scores" if swept.method == "sum" else f"RRF, k = {swept.k:g}"
    right.plot(
        *zip(*(point for point in curve if abs(10 * point[0] - round(10 * point[0])) < 0.02), strict=True),
        ".-",
        label=label,
    )
    right.axhline(tuning.default, color="gray", linestyle="--", label="default RRF")
    right.plot(share(best), tuning.in_sample, "*", color="tab:red", markersize=14, label="chosen")
    right.set(xlabel=f"share of the weight on {_short(name)}", ylabel=f"{tuning.metric}, in sample", xlim=(-0.03, 1.03))
    right.legend(frameon=False)
    figure.suptitle(
        f"{tuning.queries} queries: " + ("cannot tell" if tuning.queries_needed else f"fusion {tuning.answer}")
    )


def _overlap(figure: "Figure", workspace: Workspace, report: Sql) -> None:
    names = _names(workspace, report)
    shares = {
        (a, b): share
        for a, b, share in workspace.rows(f"SELECT list_id, other, overlap FROM {report} WHERE scope = 'pair'")
    }
    axes = figure.subplots()
    matrix = [[float("nan") if (share := shares.get((a, b))) is None else share for b in names] for a in names]
    figure.colorbar(axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1), format="{x:.0%}")
    for (a, b), share in shares.items():
        if share is not None and len(names) <= 12:
            axes.text(
                names.index(b),
                names.index(a),
                f"{share:.0%}",
                ha="center",
                va="center",
                color="white" if share > 0.6 else "black",
            )
    axes.set_xticks(range(len(names)), map(_short, names), rotation=30, ha="right")
    axes.set_yticks(range(len(names)), map(_short, names))
    axes.set_title("Share of a row's documents that the column also has", fontsize=11)
