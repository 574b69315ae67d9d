"""Every preset, with a working extender on a lab node."""

from schedpatch.config import presets


def in_groups(node):
    """Yield the options for a few changes that cover them all. A scheduler takes only one that binds."""
    secure = node.start_extender(8891, client_certificate=True)
    files = {"ca.crt": secure.ca_file, "client.crt": secure.cert_file, "client.key": secure.key_file}
    open_tls = node.start_extender(8893, tls=True)

    def option(preset):
        tls = preset.extender.get("tlsConfig")
        for name, source in files.items() if tls else ():
            node.write(f"/etc/schedpatch/{preset.name}/{name}", node.read(source), 0o600)
        url = "http://127.0.0.1:8889" if not tls else secure.url if "keyFile" in tls else open_tls.url
        return f"--extender={preset.name}={url}/{preset.name}"

    binders = [each for each in presets.catalog() if each.extender.get("bindVerb")]
    others = [each for each in presets.catalog() if each not in binders]
    assert len(binders) + len(others) >= 12
    for index, binder in enumerate(binders):
        yield ["--prune", *map(option, [binder, *others[index :: len(binders)]])]
