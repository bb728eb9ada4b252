"""A path diagram: causes to the left, and indicators in one column to the right."""

from typing import TYPE_CHECKING, Any

import numpy as np

from loadstone._summary import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_INDICATORS = 36
_MOST_ARROWS = 150

Places = dict[str, tuple[float, float]]


def draw(model: Any, cutoff: float, ax: "Axes", colors: tuple[str, str, str]) -> None:
    """The standardised estimates of the first group. Covariances below `cutoff` are left out."""
    frame, latent = model.parameters_.query("group == 1 and est != 0"), model._table.latent
    rows = list(zip(frame.lhs, frame.op, frame.rhs, frame.std_all.fillna(0), strict=True))
    paths = [(a, b, v) if op == "=~" else (b, a, v) for a, op, b, v in rows if op in ("=~", "~")]
    regressed = {name for a, op, b, _ in rows if op == "~" for name in (a, b)}
    measured = {b: a for a, op, b, _ in reversed(rows) if op == "=~"}
    every = [name for name in model._table.observed if name in measured and name not in regressed]
    structure = [name for name in latent + model._table.observed if name not in every]
    depths = _depths(structure, paths)
    share = (
        max(_MOST_INDICATORS // max(len(latent), 1), 1) if len(every) > _MOST_INDICATORS else None
    )
    items = [
        name for factor in latent for name in [i for i in every if measured[i] == factor][:share]
    ]
    places = _arrange(depths, items, paths)

    boxes = {}
    for name, (x, y) in places.items():
        shape = "round,pad=0.5,rounding_size=0.9" if name in latent else "square,pad=0.25"
        box = {"boxstyle": shape, "facecolor": "white", "linewidth": 0.8}
        style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8, "parse_math": False}
        boxes[name] = ax.text(x, y, printable(name)[:22], bbox=box, **style)
    right = max(x for x, _ in places.values())
    ax.set(xlim=(-0.5, right + 0.5), ylim=(1.03, -0.03))
    ax.axis("off")
    ax.figure.figure.draw_without_rendering()

    def arrow(a: str, b: str, value: float, bend: float, along: float, both: bool) -> None:
        ends = {"patchA": boxes[a].get_bbox_patch(), "patchB": boxes[b].get_bbox_patch()}
        color = colors[2] if both else colors[value < 0]
        line = {"arrowstyle": "<|-|>" if both else "-|>", "connectionstyle": f"arc3,rad={bend}"}
        look = {"color": color, "linewidth": 0.5 + min(abs(value), 1), "mutation_scale": 8}
        ax.annotate("", places[b], places[a], arrowprops=ends | line | look, zorder=1)
        start, end = ax.transData.transform([places[a], places[b]])
        control = (start + end) / 2 + bend * np.array([end[1] - start[1], start[0] - end[0]])
        point = (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end
        patch = {"facecolor": "white", "linewidth": 0, "pad": 0.6}
        x, y = ax.transData.inverted().transform(point)
        ax.text(x, y, f"{value:.2f}", fontsize=7, ha="center", va="center", bbox=patch, color=color)

    shown = [(a, b, value) for a, b, value in paths if a in places and b in places][:_MOST_ARROWS]
    pairs = {(a, b) for a, b, _ in shown}
    for a, b, value in shown:
        skips = b not in items and abs(places[b][0] - places[a][0]) != 1
        near_end = (0.8 if measured[b] == a else 0.62) if b in items else 0.7 - 0.3 * places[a][1]
        arrow(a, b, value, 0.2 if skips or (b, a) in pairs else 0, near_end, False)
    for a, op, b, value in rows[: 4 * _MOST_ARROWS]:
        if op == "~~" and a != b and abs(value) >= cutoff and a in places and b in places:
            upper, lower = sorted([a, b], key=lambda name: places[name][1])
            gap = max(places[lower][1] - places[upper][1], 0.05)
            bend = min(0.3 / gap**0.4, 1.2)
            arrow(upper, lower, value, -bend if places[a][0] == right else bend, 0.5, True)
    part = [f"{len(items)} of {len(every)} indicators"] * (len(items) < len(every))
    part += [f"group {printable(str(model.groups_[0]))}"] * (len(model.groups_) > 1)
    ax.set_title(", ".join(["standardised", *part]), fontsize=9, parse_math=False)


def _depths(names: list[str], paths: list[tuple[str, str, float]]) -> dict[str, int]:
    """The length of the longest path to each. A loop is cut where it has fewest causes."""
    causes = {name: {a for a, b, _ in paths if b == name} for name in names}
    depths: dict[str, int] = {}
    while waiting := [name for name in names if name not in depths]:
        name = min(waiting, key=lambda own: len(causes[own] - depths.keys()))
        depths[name] = 1 + max((depths[own] for own in causes[name] & depths.keys()), default=-1)
    return depths


def _arrange(
    depths: dict[str, int], items: list[str], paths: list[tuple[str, str, float]]
) -> Places:
    """Each variable lies level with those that it acts on, as far as its column has room."""
    last = max(depths.values())
    places = {name: (last + 1.3, (i + 0.5) / len(items)) for i, name in enumerate(items)}
    for depth in range(last, -1, -1):
        wishes = {}
        for name in (own for own in depths if depths[own] == depth):
            effects = [b for a, b, _ in paths if a == name and b in places]
            heights = [places[b][1] for b in [b for b in effects if b in items] or effects]
            wishes[name] = float(np.mean(heights)) if heights else 0.5
        names = sorted(wishes, key=wishes.__getitem__)
        spread = np.array([wishes[name] for name in names])
        if len(names) > 1 and np.diff(spread).min() < 0.4 / len(names):
            spread = (np.arange(len(names)) + 0.5) / len(names)
        places |= {name: (depth, y) for name, y in zip(names, spread, strict=True)}
    return places
