"""A scheduler that the kubelet runs from a manifest: editing that, and restarting the pod."""
