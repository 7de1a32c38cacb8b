"""The program waits for a batch that its worker, which waits too, never sends."""

import queue
import threading

requests, batches = queue.Queue(), queue.Queue()
threading.Thread(target=lambda: batches.put(requests.get())).start()
batches.get()
