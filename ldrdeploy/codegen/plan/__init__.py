"""Plans which nodes run together and where their results lie. It is the same for every CPU."""

from ldrdeploy.codegen.plan.arena import Arena, Place, plan_arena
from ldrdeploy.codegen.plan.fusion import FusedKernel, fuse_nodes
from ldrdeploy.codegen.plan.products import Product, plan_products
from ldrdeploy.codegen.plan.rewrites import merge_pixel_moves, spell_out_softmax

__all__ = [
    "Arena",
    "FusedKernel",
    "Place",
    "Product",
    "fuse_nodes",
    "merge_pixel_moves",
    "plan_arena",
    "plan_products",
    "spell_out_softmax",
]
