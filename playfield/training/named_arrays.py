"""Any tree of arrays as a dictionary by path, and back."""

from typing import Any

import jax
import numpy as np
from flax import traverse_util

from playfield.timestep import Tree
from playfield.training.devices import from_own_part, own_part


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def named(tree: Tree) -> dict[str, Any]:
    """Without empty arrays, which orbax refuses."""
    return {
        _name(path): own_part(leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
        if np.size(leaf)
    }


def shaped_like(template: Tree, saved: dict[str, Any]) -> Tree:
    """Each leaf goes where the template has it. Raises ValueError if one does not fit."""
    flat = traverse_util.flatten_dict(saved, sep="/")

    def restored(path: Any, like: Any) -> Any:
        if not np.size(like):
            return like
        leaf = flat.pop(_name(path), None)
        if leaf is None or leaf.shape != np.shape(own_part(like)):
            found = "missing" if leaf is None else f"of the shape {leaf.shape}"
            raise ValueError(f"{_name(path)} is {found}, where {np.shape(like)} is needed")
        if isinstance(like, jax.Array):
            return from_own_part(like.sharding, leaf)
        return leaf.item() if isinstance(like, int) else leaf

    tree = jax.tree.map_with_path(restored, template)
    if flat:
        raise ValueError(f"{next(iter(flat))} was saved, but now has no place")
    return tree
