"""Four workers serve one copy of a model while a trainer republishes it: serve.py [MODEL]"""

import multiprocessing
import sys

import torch
from transformers import AutoConfig, AutoModelForCausalLM

import accel.torch

NAME = sys.argv[1] if len(sys.argv) > 1 else "openai-community/gpt2"
PROMPT, STEPS = torch.tensor([[464, 3139, 286, 4881, 318]]), 3
with torch.device("meta"):  # no memory for weights of its own
    served = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(NAME))


def serve(worker: int, weights: accel.Variable) -> None:
    weights.wait(0)
    attachment, version = accel.torch.attach(served, weights), 0
    while version < STEPS:
        weights.wait(version)  # a real server would wait for a request
        version = attachment.refresh()
        token = served(PROMPT).logits[0, -1].argmax()
        print(f"worker {worker}, version {version}: token {token}\n", end="", flush=True)


if __name__ == "__main__":
    weights = accel.open().variable("weights")
    workers = [multiprocessing.Process(target=serve, args=(n, weights)) for n in range(4)]
    for process in workers:
        process.start()
    model = AutoModelForCausalLM.from_pretrained(NAME)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    for _ in range(STEPS):
        model(PROMPT, labels=PROMPT).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        accel.torch.publish(model, weights)
