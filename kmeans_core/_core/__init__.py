"""The kernels, the plan for a job, the engine, and the one loop."""
