"""Every code that a finding can have. Programs match on them, so a released one never changes."""

from typing import Literal, get_args

# fmt: off
Allowable = Literal[
    "workload-stranded", "profile-in-use", "rule-dropped", "unknown-label", "unknown-resource",
    "backoff-long",
]
"""The refusals that `--allow` accepts."""
Code = Literal[
    Allowable,
    # In a config, a patch or a file.
    "api-version", "bad-flag", "bad-image", "bad-name", "bad-url", "bad-value", "ca-missing", "completed",
    "config-map", "conflict", "converted", "dead-flag", "dead-gate", "default-profile", "default-weights",
    "dropped", "duplicate", "duplicate-extender", "duplicate-key", "empty", "encoding", "extender-moved",
    "extender-settings", "extender-widened", "feature-gate", "filters-off", "gate-unchecked",
    "idle-extender", "ignorable-binder", "ignored-arguments", "ignored-resources", "image-pairing",
    "image-set-aside", "inexpressible", "kubeconfig", "leader-election", "lease-timing", "missing-file",
    "missing-plugin", "no-default-profile", "no-effect", "not-adoptable", "not-allowed", "not-checked",
    "not-ignorable", "not-one-extender", "other-objects", "other-profile", "overridden", "packing",
    "plain-http", "policy-ignored", "policy-missing", "policy-removed", "policy-wins", "preset",
    "queue-shared", "queue-sort", "renamed-plugin", "scoring", "second-document", "spelling", "spread",
    "syntax", "tls-unchecked", "too-deep", "too-large", "too-many-aliases", "two-binders", "unknown-field",
    "unknown-flag", "unknown-plugin", "unknown-preset", "unprepared-plugin", "version", "wrong-kind",
    "wrong-point", "wrong-type",
    # In a node's manifest, unit or settings.
    "ambiguous", "bad-data-dir", "bad-manifest", "bad-method", "bad-unit", "binary-replaced",
    "dns-unsupported", "drop-in-unusable", "format-unsupported", "image-missing", "image-needed",
    "image-pull", "image-unsupported", "invalid-pod", "loopback-extender", "mount-taken",
    "mount-unsupported", "no-manifest", "no-prestart", "not-control-plane", "not-live", "not-running",
    "probes-astray", "probes-fixed", "process-wide", "reformatted", "repeated-config", "server-config",
    "shadowed", "shell-command", "stray-word", "uneditable", "unsupported", "volume-missing", "volume-name",
    "volume-type", "gate-mismatch", "setting-unread", "api-not-served",
    # From checks and proofs.
    "bind-failed", "extender-slow", "extender-untrusted", "pods-failing", "scheduling-stalled", "unprovable",
    "already-broken", "api-unreachable", "base-broken", "between-pods", "canary-unproven", "cannot-listen",
    "client-starved", "config-missing", "crd-missing", "extender-blocks", "extender-down",
    "extender-failing", "extender-skipped", "extender-timeout", "extender-tls-stale", "file-missing",
    "lease-fragile", "master-unreachable", "not-judged", "not-mounted", "not-rehearsed", "nothing-placed",
    "partly-placed", "rbac-missing", "rehearsal-crashed", "repairs", "scheduler-rejects", "tls-unusable",
    "unschedulable", "unwritable", "nodes-lost", "workloads-unchecked", "wrong-version",
    # From commands.
    "adopted", "adopted-anew", "also-needed", "as-patch", "bad-distro", "bad-format", "bad-input",
    "bad-objects", "bad-option", "bad-preset", "bad-root", "bad-scheduler", "bad-version", "base-changed",
    "base-kept", "base-lost", "base-missing", "binary-dropped", "bug", "change-failed", "config-kept",
    "config-stale", "crashed", "drift", "held", "host-unknown", "in-progress", "incomplete", "input-failed",
    "input-refused", "interrupted", "leader-unknown", "left-out", "locked", "malformed", "name-taken",
    "no-base", "no-config", "as-resource", "no-requests", "ties", "network-policy",
    "no-cluster", "no-control-plane", "no-distro", "no-extenders", "no-kubeconfig", "no-nodes",
    "no-policy", "no-profile", "no-such-pod", "sampled",
    "no-scheduler", "no-standby", "no-such-patch", "no-such-revision", "no-timer",
    "no-workload", "node-behind", "not-in-effect", "not-loaded", "not-read", "not-recorded",
    "not-recovered", "not-root", "not-simulated", "offline", "origin", "other-patcher", "peer-unproven",
    "pruned", "recovered", "regenerating", "replaced", "rerendered", "resource-degraded",
    "resource-pending", "resources-unlisted", "retired", "rolled-back", "rollout-halted", "service-missing",
    "setting-kept", "standby-cleared", "standby-failed", "standby-left", "state-damaged", "state-lost",
    "state-newer", "state-spilled", "state-unwritable", "uncoordinated", "undo-failed", "unfinished",
    "unhealthy", "unpatched", "unreadable", "unverified", "version-unknown",
    # From the cluster and the agent.
    "agent-missing", "agent-pending", "applied-elsewhere", "gave-way", "hook-missing", "rate-limited",
    "backing-off", "bad-context", "bad-kubeconfig", "bad-listen", "peer-down", "repair-failed",
    "resources-unreported", "rollout-busy", "standbys-first", "unproven", "unreported",
    "outdated", "preview", "rollout-unfinished", "unpublished",
]
# fmt: on
ALLOWABLE: tuple[Allowable, ...] = get_args(Allowable)
