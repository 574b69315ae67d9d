apiVersion: v2
name: acme
description: An example of a vendor's chart, with a scheduler extender and the SchedulerPatch that adds it
type: application
version: 0.1.0
