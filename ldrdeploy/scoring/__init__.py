"""From a model's outputs to accuracy figures. The gates and the quantizer's budget share it."""
