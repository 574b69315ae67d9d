"""An extender that filters, and binds pods in a fake API server."""


class FakeExtender:
    def __init__(self, api):
        self.url, self.calls, self._api = None, [], api
        self.replies = {}
        """By verb, a status and a body in place of the right ones, or None to hang up."""

    def answer(self, method, path, body):
        verb = path.rpartition("/")[2]
        if method != "POST":
            return 405, {}
        self.calls.append((verb, body.get("PodName") or body["Pod"]["metadata"]["name"]))
        if verb in self.replies:
            return self.replies[verb]
        if verb == "bind":
            self._api.objects["pods"][body["PodName"]]["spec"]["nodeName"] = body["Node"]
        return 200, {key: body.get(key) for key in ("Nodes", "NodeNames")} | {"Error": ""}
