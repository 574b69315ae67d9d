"""The Kubernetes API and the rollout Lease. `api` is costly to import, so only `connect` does."""
