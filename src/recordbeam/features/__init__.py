"""From columns of cells to tensors: roles, fitting and encoding."""
