"""Run inside a guest's Python: `unittest_driver.py MODULE LOG` runs the tests that LOG does not mention yet.

Each test is logged before it starts, so after a crash or a hang the next run goes on with the test after it.
"""

import json
import sys
import unittest
from collections.abc import Iterator


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def note(test: unittest.TestCase, outcome: str, detail: str = "") -> None:
    with open(sys.argv[2], "a", encoding="utf-8") as log:
        print(json.dumps([test.id(), outcome, detail]), file=log)


class Result(unittest.TestResult):
    def startTest(self, test: unittest.TestCase) -> None:
        self.errors, self.failures, self.skipped = [], [], []
        note(test, "unfinished")

    def stopTest(self, test: unittest.TestCase) -> None:
        problems = [detail for _, detail in self.errors + self.failures]
        skipped = [reason for _, reason in self.skipped]
        note(test, "failed" if problems else "skipped" if skipped else "passed", "\n".join(problems or skipped))


def main() -> None:
    with open(sys.argv[2], encoding="utf-8") as log:
        seen = {json.loads(line)[0] for line in log}
    tests = flatten(unittest.defaultTestLoader.loadTestsFromName(sys.argv[1]))
    unittest.TestSuite(test for test in tests if test.id() not in seen).run(Result())


if __name__ == "__main__":
    main()
