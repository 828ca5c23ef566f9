"""A program as `program.yaml` describes it. Nothing here runs its code or imports numpy."""
