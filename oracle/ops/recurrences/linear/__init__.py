"""What the linear attentions share: one recurrence on a matrix."""
