"""What the tests of recordings share."""

import json

import support
from support import dowse


class RecordingCase(support.TestCase):
    def instrument(self, text, name="mine"):
        path = self.folder / f"{name}.d"
        path.write_text(text)
        return path

    def record(self, *arguments, name="run", status=0):
        path = self.folder / f"{name}.dowse"
        result = dowse("record", "-f", "-o", path, *arguments)
        self.assertEqual(result.returncode, status, result.stderr)
        self.said = result.stderr
        self.printed = result.stdout
        return path

    def report(self, path, *arguments):
        result = dowse("report", path, *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def json(self, path, *arguments):
        return json.loads(self.report(path, "--format", "json", *arguments))

    def track(self, path, *arguments):
        """The first track that the arguments choose."""
        return self.json(path, *arguments)["instruments"][0]["tracks"][0]

    def events(self, path, *arguments):
        return self.track(path, "--view", "events", *arguments)["events"]

    def counts(self, path, *arguments):
        return {row["name"]: row["count"] for row in self.track(path, *arguments)["summary"]["names"]}

    def tree(self, path, *arguments, view="top-down", field="count"):
        """Each node of a tree, as "outer;inner"."""
        nodes, pending = {}, [("", self.track(path, "--view", view, *arguments)["tree"])]
        while pending:
            prefix, node = pending.pop()
            for child in node["children"]:
                nodes[prefix + child["name"]] = child[field]
                pending.append((f"{prefix}{child['name']};", child))
        return nodes

    def assert_refused(self, result, status, *phrases):
        self.assertEqual(result.returncode, status, result.stderr)
        for phrase in phrases:
            self.assertIn(phrase, result.stderr)
