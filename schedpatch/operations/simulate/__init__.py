"""`simulate`: where pods would go, under the config in force and with the patches."""
