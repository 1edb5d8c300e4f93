#!/usr/bin/env python3
"""simulate.py rings|waves: prints 200 points in two classes that no straight line separates."""

import math
import random
import sys

CLASSES = {
    "rings": lambda x, y: math.hypot(x, y) > 1.6,
    "waves": lambda x, y: y > math.sin(2 * x),
}

if len(sys.argv) != 2 or sys.argv[1] not in CLASSES:
    sys.exit(__doc__)
draw = random.Random(1)
print("x,y,class")
for _ in range(200):
    x, y = draw.uniform(-2, 2), draw.uniform(-2, 2)
    print(f"{x:.3f},{y:.3f},{CLASSES[sys.argv[1]](x, y):d}")
