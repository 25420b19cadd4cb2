"""Dictionaries, objects, regular expressions and JSON."""

import json
import re
import sys


class Point:
    def __init__(self, x: int, y: int) -> None:
        self.x, self.y = x, y

    def moved(self, by: int) -> "Point":
        return Point(self.y + by, (self.x * 31 + by) % 10007)


total = 0
for step in range(20 * int(sys.argv[1])):
    point = Point(step, 1)
    counts: dict[str, int] = {}
    for index in range(100_000):
        point = point.moved(index)
        key = f"k{point.y % 3000}"
        counts[key] = counts.get(key, 0) + 1
    text = json.dumps(sorted(counts.items(), key=lambda item: item[::-1]))
    total += len(re.findall(r"k\d*7\d", text)) + len(json.loads(text))
print(total)
