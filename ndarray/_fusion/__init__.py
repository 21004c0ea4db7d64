"""The tape and the planner, which know nothing of CUDA."""
