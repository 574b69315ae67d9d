# Any image with python3. It stands in for the vendor's own.
image: python:3.13-slim
port: 8443
# For a cluster that has no pod network yet.
hostNetwork: false
tolerations: []
nodeSelector: {}
# With Helm 3, end an install or upgrade only once the SchedulerPatch is in force, and fail if it is refused.
wait: true
