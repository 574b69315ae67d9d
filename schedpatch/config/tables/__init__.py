"""What each Kubernetes version has: formats, fields, plugins, flags and API access."""
