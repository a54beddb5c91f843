"""Which nodes run together, and where their results lie. The plan is the same for every CPU."""

from ldrdeploy.codegen.plan.arena import Arena, Place, plan_arena
from ldrdeploy.codegen.plan.products import Product, plan_products
from ldrdeploy.codegen.plan.rearranging import merge_pixel_moves
from ldrdeploy.codegen.plan.softmax import spell_out_softmax
from ldrdeploy.codegen.plan.steps import Step, plan_steps

__all__ = [
    "Arena",
    "Place",
    "Product",
    "Step",
    "merge_pixel_moves",
    "plan_arena",
    "plan_products",
    "plan_steps",
    "spell_out_softmax",
]
