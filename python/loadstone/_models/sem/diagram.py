"""A path diagram: causes to the left, and indicators in one column to the right."""

from typing import TYPE_CHECKING, Any

import numpy as np

from loadstone._common.messages import printable
from loadstone._models.sem.value import Structure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_INDICATORS = 36
_MOST_ARROWS = 150
_NUMBER_INCHES = np.array([0.3, 0.13])  # the width and height of an estimate's label
_SHIFTS = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4]) * 0.07
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False}

Places = dict[str, tuple[float, float]]
Link = tuple[str, str, float]  # two variables, and the standardised estimate


def draw(model: Structure, cutoff: float, ax: "Axes", colors: tuple[str, str, str]) -> None:
    """The standardised estimates of the first group. The title says what is not drawn."""
    frame = model.parameters.query("group == 1 and (est != 0 or se > 0)")
    latent, observed = model.table.latent, model.table.observed
    rows = list(zip(frame.lhs, frame.op, frame.rhs, frame.std_all, strict=True))
    paths = [(a, b, v) if op == "=~" else (b, a, v) for a, op, b, v in rows if op in ("=~", "~")]
    covariances = [(a, b, v) for a, op, b, v in rows if op == "~~" and a != b]
    regressed = {name for a, op, b, _ in rows if op == "~" for name in (a, b)}
    measured = {b: a for a, op, b, _ in reversed(rows) if op == "=~"}
    every = [name for name in observed if name in measured and name not in regressed]
    items = _chosen_indicators(every, measured, latent, covariances)
    structure = [name for name in latent + observed if name not in every]
    places = _arrange(_depths(structure, paths), items, paths)
    canvas = _Canvas(ax, places, latent)

    shown = [(a, b, value) for a, b, value in paths if a in places and b in places][:_MOST_ARROWS]
    pairs = {(a, b) for a, b, _ in shown}
    for a, b, value in shown:
        skips = b not in items and abs(places[b][0] - places[a][0]) != 1
        near_end = (0.8 if measured[b] == a else 0.62) if b in items else 0.7 - 0.3 * places[a][1]
        bend = 0.2 if skips or (b, a) in pairs else 0
        canvas.arrow((a, b, value), colors[int(value < 0)], bend, near_end)
    large = [link for link in covariances if not abs(link[2]) < cutoff]
    arcs = [(a, b, value) for a, b, value in large if a in places and b in places]
    arcs = sorted(arcs, key=lambda link: -abs(np.nan_to_num(link[2])))[:_MOST_ARROWS]
    for a, b, value in arcs:
        canvas.arc((a, b, value), colors[2])

    left_out = [
        f"{absent} of {total} {name}"
        for absent, total, name in [
            (len(every) - len(items), len(every), "indicators"),
            (len(paths) - len(shown), len(paths), "paths"),
            (len(covariances) - len(arcs), len(covariances), "covariances"),
        ]
        if absent
    ]
    if small := len(covariances) - len(large):
        left_out[-1] += f" ({small} under {cutoff:g})"
    left_out += ["intercepts"] * any(op == "~1" for _, op, _, _ in rows) + ["variances"]
    title, groups = "standardised estimates", model.groups
    if len(groups) > 1:
        title += f" in group {printable(str(groups[0]))}, the first of {len(groups)}"
    ax.set_title(f"{title}\nnot drawn: {', '.join(left_out)}", fontsize=9, parse_math=False)


class _Canvas:
    """Axes with a box for each variable, which keeps the arrows' numbers from covering others."""

    def __init__(self, ax: "Axes", places: Places, latent: list[str]) -> None:
        self.ax, self.places = ax, places
        self.boxes: dict[str, Any] = {}
        for name, (x, y) in places.items():
            shape = "round,pad=0.5,rounding_size=0.9" if name in latent else "square,pad=0.25"
            box = {"boxstyle": shape, "facecolor": "white", "linewidth": 0.8}
            text = printable(name)
            text = text if len(text) <= 22 else text[:21] + "…"
            self.boxes[name] = ax.text(x, y, text, bbox=box, fontsize=8, **_CENTRED)
        self.right = max(x for x, _ in places.values())
        margin = max(0.3 * self.right, 0.5)
        ax.set(xlim=(-margin, self.right + margin), ylim=(1.03, -0.03))
        ax.axis("off")
        ax.set_title("\n", fontsize=9)  # so that the layout leaves room for the title
        ax.figure.figure.draw_without_rendering()
        self.taken = list(ax.transData.transform(list(places.values())))

    def arrow(self, link: Link, color: str, bend: float, along: float, style: str = "-|>") -> None:
        """From box to box. Its number goes near the share `along` of its length."""
        a, b, value = link
        ends = {"patchA": self.boxes[a].get_bbox_patch(), "patchB": self.boxes[b].get_bbox_patch()}
        points = self.ax.transData.transform([self.places[a], self.places[b]])
        self._curve(points, value, color, bend, along, ends | {"arrowstyle": style})

    def arc(self, link: Link, color: str) -> None:
        """With two heads. Within a column it joins the boxes' outer sides, to pass all others."""
        upper, lower = sorted(link[:2], key=lambda name: self.places[name][::-1])
        (x, top), (other_x, bottom) = self.places[upper], self.places[lower]
        if x != other_x:
            return self.arrow((upper, lower, link[2]), color, 0.3, 0.5, "<|-|>")
        side, patches = 1 if x == self.right else -1, [self.boxes[upper], self.boxes[lower]]
        frames = [patch.get_bbox_patch().get_window_extent() for patch in patches]
        points = np.array(
            [[frame.x1 if side > 0 else frame.x0, (frame.y0 + frame.y1) / 2] for frame in frames]
        )
        bulge = (0.22 + 0.7 * (bottom - top)) * self.ax.figure.dpi
        bend = -side * 2 * bulge / np.linalg.norm(points[0] - points[1])
        self._curve(points, link[2], color, bend, 0.5, {"arrowstyle": "<|-|>"})

    def _curve(
        self, ends: Any, value: float, color: str, bend: float, along: float, style: dict[str, Any]
    ) -> None:
        """The ends are in pixels."""
        ax, (start, end) = self.ax, ends
        line = {"connectionstyle": f"arc3,rad={bend}", "color": color, "mutation_scale": 8}
        line["linewidth"] = 0.5 + min(abs(np.nan_to_num(value)), 1)
        tail, head = map(tuple, ax.transData.inverted().transform(ends))
        ax.annotate("", head, tail, arrowprops=style | line, zorder=1)
        control = (start + end) / 2 + bend * np.array([end[1] - start[1], start[0] - end[0]])
        t = np.clip(along + _SHIFTS, 0.15, 0.85)[:, None]
        points = (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end
        gaps = np.abs(points[:, None] - self.taken) / (_NUMBER_INCHES * ax.figure.dpi)
        self.taken.append(point := points[np.minimum(gaps.max(axis=2).min(axis=1), 1).argmax()])
        # A standardised estimate does not exist where a variance is not positive.
        text = "n/a" if np.isnan(value) else f"{value:.2f}"
        patch = {"facecolor": "white", "linewidth": 0, "pad": 0.6}
        x, y = ax.transData.inverted().transform(point)
        ax.text(x, y, text, fontsize=7, bbox=patch, color=color, **_CENTRED)


def _chosen_indicators(
    every: list[str], measured: dict[str, str], latent: list[str], covariances: list[Link]
) -> list[str]:
    """By factor. If there are too many, each factor keeps first those that have a covariance."""
    share = max(_MOST_INDICATORS // max(len(latent), 1), 1)
    linked, items = {name for a, b, _ in covariances for name in (a, b)}, []
    for factor in latent:
        indicators = [name for name in every if measured[name] == factor]
        kept = sorted(indicators, key=lambda name: name not in linked)[:share]
        items += [name for name in indicators if name in kept or len(every) <= _MOST_INDICATORS]
    return items


def _depths(names: list[str], paths: list[Link]) -> dict[str, int]:
    """The length of the longest path to each. A loop is cut where it has fewest causes."""
    causes = {name: {a for a, b, _ in paths if b == name} for name in names}
    depths: dict[str, int] = {}
    while waiting := [name for name in names if name not in depths]:
        name = min(waiting, key=lambda node: len(causes[node] - depths.keys()))
        depths[name] = 1 + max(
            (depths[cause] for cause in causes[name] & depths.keys()), default=-1
        )
    return depths


def _arrange(depths: dict[str, int], items: list[str], paths: list[Link]) -> Places:
    """Each variable lies level with those that it acts on, as far as its column has room."""
    last = max(depths.values())
    places = {name: (last + 1.3, (i + 0.5) / len(items)) for i, name in enumerate(items)}
    for depth in range(last, -1, -1):
        wishes = {}
        for name in (node for node in depths if depths[node] == depth):
            effects = [b for a, b, _ in paths if a == name and b in places]
            heights = [places[b][1] for b in [b for b in effects if b in items] or effects]
            wishes[name] = float(np.mean(heights)) if heights else 0.5
        names = sorted(wishes, key=wishes.__getitem__)
        spread = np.array([wishes[name] for name in names])
        if len(names) > 1 and np.diff(spread).min() < 0.4 / len(names):
            spread = (np.arange(len(names)) + 0.5) / len(names)
        places |= {name: (depth, y) for name, y in zip(names, spread, strict=True)}
    return places
