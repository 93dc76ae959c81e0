"""For each number on a line: compiled loops, a thread, and stacks that are copied away and back."""

import sys
import threading

from greenlet import getcurrent, greenlet


def produce(n, home):
    for i in range(200):
        home.switch(sum(len(str(j * n)) for j in range(i)))
    return 0


for line in sys.stdin:
    sums = []
    thread = threading.Thread(target=lambda: sums.append(sum(i * i % 7 for i in range(20000 * int(line)))))
    thread.start()
    producer = greenlet(lambda home=getcurrent(): produce(int(line), home))
    total = sum(producer.switch() for _ in range(201))
    thread.join()
    print(total, sums, flush=True)
sys.exit(3)
