import numpy as np
from hypothesis import strategies as st

from kg_neo4j.graph.graph import Graph

NODES, TYPES = 7, ("A", "B")
edge_lists = st.lists(
    st.tuples(st.integers(0, NODES - 1), st.integers(0, len(TYPES) - 1), st.integers(0, NODES - 1)),
    min_size=1,
    max_size=18,
)


def build(edges, content=range(NODES), labels=((),) * NODES):
    return Graph.build(np.array(edges), TYPES, np.array(content, np.uint64), labels)


graphs = st.builds(
    lambda edges, labels: build(edges, labels=labels)[0],
    edge_lists,
    st.lists(st.sampled_from([("E", "X"), ("E", "Y")]), min_size=NODES, max_size=NODES),
)
