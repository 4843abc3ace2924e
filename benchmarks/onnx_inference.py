"""Times a published ONNX model, eager and compiled, beside onnxruntime. They take turns, as in race.py."""

import json
import statistics
import sys
import time

import numpy as np
from huggingface_hub import hf_hub_download
from race import TURN_SECONDS, Runner

RUNNERS = ("inbook", "inbook-compiled", "onnxruntime")
SIZES = [(1, 16), (1, 128), (8, 64), (32, 128)]  # sentences, and tokens in each
ROUNDS = 15


def make_call(runner, batch, length):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    tokens = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    inputs = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }
    if runner == "onnxruntime":
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        return lambda: session.run(None, inputs)[0]
    import inbook

    model = inbook.compile(inbook.onnx.load(path), disable=runner == "inbook")
    tensors = [inbook.tensor(inputs[name]) for name in model.input_names]
    return inbook.no_grad()(lambda: model(*tensors).numpy())


def serve(*job):
    call = make_call(*job)
    print(json.dumps([call() for _ in range(3)][-1][0, 0].tolist()), flush=True)
    for _ in sys.stdin:
        call()
        times, end = [], time.perf_counter() + TURN_SECONDS
        while time.perf_counter() < end:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        print(1e3 * statistics.median(times), flush=True)


def main():
    print(f"{'batch × length':16}{''.join(f'{each:>17}' for each in RUNNERS)}{'speed':>8}")
    for batch, length in SIZES:
        runners = [Runner(each, batch, length, script=__file__) for each in RUNNERS]
        try:
            np.testing.assert_allclose(
                [each.start for each in runners[:2]], [runners[2].start] * 2, atol=1e-4
            )
            turns = [[each.take_turn() for each in runners] for _ in range(ROUNDS)]
        finally:
            for each in runners:
                each.close()
        times = np.median(turns, 0)
        columns = "".join(f"{ms:14.2f} ms" for ms in times)
        print(f"{f'{batch} × {length}':16}{columns}{times[2] / times[1]:7.2f}×")


if __name__ == "__main__":
    serve(*json.loads(sys.argv[2])) if sys.argv[1:] else main()
