"""A short run of soak.py."""

import soak
import support


class Soak(support.TestCase):
    slow = True

    def test_no_result_changes(self):
        session = soak.soak(rounds=80, seed=1)
        self.assertEqual(session.problems, [])
        self.assertGreater(session.tally["SIGINT once armed"], 0)
        self.assertGreater(session.tally["SIGKILL once armed"], 0)
