"""Giving each row that the optimum splits to one cluster, at no higher cost.

Split rows and their clusters form a graph. Units are shifted along a cycle, or along a path
between two clusters that each share in only one row, in the direction that costs no more, until
a part is used up. Only a path's ends change their load. So a cluster keeps its load until it has
one split row left, and then gains or loses less than that row.
"""

from __future__ import annotations

from collections import defaultdict

Part = tuple[int, int, int, float]  # of a split row: the row, a cluster, its units and cost there

# A part this much smaller than another of its row comes from rounding the weights.
_SLIVER = 2**-30


def whole_rows(parts: list[Part]) -> dict[int, int]:
    """The cluster of each split row."""
    # A row is the node ~row, which no cluster's number equals.
    graph: dict[int, dict[int, int]] = defaultdict(dict)
    costs = {}
    for row, cluster, units, cost in parts:
        graph[~row][cluster] = graph[cluster][~row] = units
        costs[~row, cluster] = cost
    labels = {}

    def prune(node: int) -> None:
        shares = graph[node]
        sliver = _SLIVER * max(shares.values())
        for cluster in [cluster for cluster, units in shares.items() if units <= sliver]:
            del shares[cluster], graph[cluster][node]
        if len(shares) == 1:
            labels[~node] = cluster = shares.popitem()[0]
            del graph[cluster][node]

    rows = [node for node in graph if node < 0]
    for node in rows:
        prune(node)
    for start in rows:
        while graph[start]:
            path = _path_through(graph, start)
            # Each row on the path passes units from the cluster before it to the one after.
            steps = list(zip(path[:-1:2], path[1::2], path[2::2], strict=True))
            if sum(costs[node, new] - costs[node, old] for old, node, new in steps) > 0:
                steps = [(new, node, old) for old, node, new in steps]
            units = min(graph[node][old] for old, node, _ in steps)
            for old, node, new in steps:
                graph[node][old] = graph[old][node] = graph[node][old] - units
                graph[node][new] = graph[new][node] = graph[node][new] + units
                prune(node)
    return labels


def _path_through(graph: dict[int, dict[int, int]], start: int) -> list[int]:
    """A cycle, or a path that cannot be made longer. It begins and ends at a cluster."""
    path, seen = [start], {start}
    for _ in range(2):
        while True:
            last = path[-2] if len(path) > 1 else None
            node = next((node for node in graph[path[-1]] if node != last), None)
            if node is None:
                break
            if node in seen:
                cycle = path[path.index(node) :]
                return [*cycle, node] if node >= 0 else [cycle[-1], *cycle]
            path.append(node)
            seen.add(node)
        path.reverse()
    return path
