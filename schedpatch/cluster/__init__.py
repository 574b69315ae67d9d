"""The Kubernetes API and the rollout Lease. `api` is slow to import, so only `connect` imports it."""
