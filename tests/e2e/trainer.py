"""Fits y = 3x + 1 by gradient descent. Tests run it as a Katib file's program."""

import argparse
import json
import sys
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--momentum", type=float, default=0)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--style", choices=["plain", "braces", "json"], default="plain")
parser.add_argument("--log", type=argparse.FileType("a"), default=sys.stderr)
parser.add_argument("--checkpoint", type=Path)
args = parser.parse_args()

XS = [i / 10 - 1 for i in range(21)]
saved = args.checkpoint and args.checkpoint / "weights.json"
weight, bias, done = json.loads(saved.read_text()) if saved and saved.exists() else (0, 0, 0)
speed = (0, 0)

for epoch in range(done + 1, done + args.epochs + 1):
    errors = [weight * x + bias - (3 * x + 1) for x in XS]
    slope = (sum(e * x for e, x in zip(errors, XS, strict=True)), sum(errors))
    speed = [args.momentum * v + 2 * g / len(XS) for v, g in zip(speed, slope, strict=True)]
    weight, bias = weight - args.lr * speed[0], bias - args.lr * speed[1]
    loss = sum((weight * x + bias - (3 * x + 1)) ** 2 for x in XS) / len(XS)
    lines = {
        "plain": f"epoch={epoch} loss={loss}",
        "braces": f"{{name: epoch, value: {epoch}}} {{name: loss, value: {loss:.12f}}}",
        "json": json.dumps({"epoch": str(epoch), "loss": str(loss)}),
    }
    print(lines[args.style], file=args.log, flush=True)

if saved:
    saved.write_text(json.dumps([weight, bias, done + args.epochs]))
