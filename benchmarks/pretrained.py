"""Times ResNet-18 inference and GPT-2 generation beside PyTorch's, each in a process of its own."""

import statistics
import subprocess
import sys
import time

RESNET, GPT2, NEW_TOKENS = "timm/resnet18.a1_in1k", "distilbert/distilgpt2", 32
ROUNDS = 5
JOBS = {"ResNet-18, batch 1": 1, "ResNet-18, batch 16": 16, "GPT-2, 32 new tokens": None}


def with_inbook(batch):
    import inbook

    if batch is None:
        model, prompt = inbook.text.GPT2.from_pretrained(GPT2), inbook.arange(16)[None]
        return lambda: model.generate(prompt, NEW_TOKENS, temperature=0)
    model, images = inbook.vision.models.resnet18(weights=RESNET).eval(), inbook.randn(batch, 3, 224, 224)
    return inbook.no_grad()(lambda: model(images))


def with_torch(batch):
    import references
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    stored = load_file(hf_hub_download(GPT2 if batch is None else RESNET, "model.safetensors"))
    weights = {key: tensor.clone() for key, tensor in stored.items()}
    if batch is None:
        return lambda: references.gpt2_greedy(weights, torch.arange(16)[None], NEW_TOKENS)
    images = torch.randn(batch, 3, 224, 224)
    return lambda: references.resnet(weights, images)


def seconds(runner, job):
    run = {"inbook": with_inbook, "torch": with_torch}[runner](JOBS[job])
    run()
    times, end = [], time.perf_counter() + 1.5
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(print(seconds(*sys.argv[1:])))
    for job, batch in JOBS.items():
        commands = [[sys.executable, __file__, runner, job] for runner in ("inbook", "torch")]
        rounds = [[float(subprocess.check_output(each)) for each in commands] for _ in range(ROUNDS)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        count, unit = (NEW_TOKENS, "tokens") if batch is None else (batch, "images")
        rates = f"inbook {count / ours:6.1f}, PyTorch {count / theirs:6.1f} {unit}/s"
        print(f"{job:22} {rates}: {theirs / ours:.2f}×")
