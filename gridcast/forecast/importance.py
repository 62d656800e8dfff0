"""How much each predictor matters to a fitted network."""

import numpy as np

from gridcast.conventions import Array
from gridcast.forecast.learners import State


def garson(ann_state: State) -> Array:
    """Each predictor's share (cell, predictor) of a network's weights, after Garson (1991).

    The size of every output weight is divided among the predictors in proportion to the sizes of
    that unit's input weights. Shares sum to 1, or are all 0 where the network is a constant.
    """
    routes = _shares(np.abs(ann_state["input_weights"]))
    return _shares((routes * np.abs(ann_state["output_weights"])[..., None]).sum(axis=1))


def _shares(sizes: Array) -> Array:
    whole = sizes.sum(axis=-1, keepdims=True)
    return sizes / np.where(whole > 0, whole, 1)
