"""What happens around a rule's action: one module for each kind of policy."""
