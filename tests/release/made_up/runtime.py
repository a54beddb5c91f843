import os
import time

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


class Runner:
    provenance, engine, reentrant, instruction_set = "host", "Made-up engine", False, "any"

    def __init__(self, file, threads=1, compute_units=""):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(file, options)
        self.names = [output.name for output in self.session.get_outputs()]

    def __call__(self, rgb):
        self.inputs = {"image": rgb[None]}
        self.run()
        return {name: batch[0] for name, batch in zip(self.names, self.batches, strict=True)}

    def run(self):
        began = time.perf_counter_ns()
        self.batches = self.session.run(self.names, self.inputs)
        self.nanoseconds = time.perf_counter_ns() - began
        return self.nanoseconds

    def profile(self, count):
        return {}
