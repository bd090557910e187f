"""From the `forward` of a PyTorch module to lodrt's operators.

1. `guards` notes everything that `forward` can read, to tell later whether a trace still holds.
2. `recording` runs it on tensors with no values, which gives a graph of ATen operators.
3. `translation` walks that graph, and applies to each operator its rule from `rules`. The rules
   are written with `lodrt._dense`, which maps dense tensors to rows.
"""
