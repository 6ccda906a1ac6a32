"""XGBoost takes an entry that a sparse record leaves out as missing, not as 0.

A model that learned from such records is wrong about dense rows, such as those of a CSV request.
"""

from dataclasses import replace

from recordbeam.features.state import State

WIDEST_DENSE = 10_000


def made_sparse(state: State) -> list[str]:
    """The tensors that are sparse through our encoding, and not as their input is."""
    features = state.columns.features
    return [name for name in state.sparse if not all(block.sparse for block in features[name])]


def with_layout(state: State) -> State:
    """For a fitted state that `stores_zeros`: dense records, where they are narrow enough."""
    if not state.stores_zeros:
        return state
    dense = []
    for name in made_sparse(state):
        blocks = state.columns.features[name]
        narrow = sum(block.width or 0 for block in blocks) <= WIDEST_DENSE
        if narrow and not state.options.get("sparse"):
            dense.append(name)
    state = replace(state, sparse=[name for name in state.sparse if name not in dense])
    return replace(state, stores_zeros=bool(made_sparse(state)))
