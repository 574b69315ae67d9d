"""Convert between formats: `lift` brings each document to v1 form, `lower` turns v1 into the target's."""
