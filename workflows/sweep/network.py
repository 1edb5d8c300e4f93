#!/usr/bin/env python3
"""Trains and scores a classifier with one hidden layer, using only the standard library."""

import argparse
import csv
import hashlib
import json
import math
import os
import random
from pathlib import Path

HIDDEN_UNITS = 8
EPOCHS_PER_CHECKPOINT = 10


def read_points(path):
    """Returns the training points and the held-out ones, which are every fourth."""
    with open(path, newline="") as file:
        rows = [[float(cell) for cell in row] for row in list(csv.reader(file))[1:]]
    # The constant input gives each unit its bias.
    points = [(row[:-1] + [1.0], row[-1]) for row in rows]
    return [point for i, point in enumerate(points) if i % 4], points[::4]


def dot(weights, values):
    return sum(weight * value for weight, value in zip(weights, values))


def predict(model, inputs):
    """Returns the hidden layer's values, and the chance of class 1."""
    hidden = [math.tanh(dot(weights, inputs)) for weights in model["hidden"]] + [1.0]
    return hidden, (1 + math.tanh(dot(model["output"], hidden) / 2)) / 2


def descend(model, inputs, label):
    """Takes one step of gradient descent on one point's cross-entropy."""
    hidden, chance = predict(model, inputs)
    error = chance - label

    def step(weights, slope, values):
        for i, value in enumerate(values):
            weights[i] -= model["rate"] * (slope * value + model["decay"] * weights[i])

    for weights, onward, value in zip(model["hidden"], model["output"], hidden):
        step(weights, error * onward * (1 - value * value), inputs)
    step(model["output"], error, hidden)


def new_model(width, rate, decay):
    draw = random.Random(0)
    hidden = [[draw.gauss(0, 1) for _ in range(width)] for _ in range(HIDDEN_UNITS)]
    output = [0.0] * (HIDDEN_UNITS + 1)
    return {"rate": rate, "decay": decay, "epochs": 0, "hidden": hidden, "output": output}


def save(path, value):
    """Writes and renames, so that a kill cannot leave half a file."""
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(value))
    os.replace(draft, path)


def train(args):
    points, _ = read_points(args.points)
    model = new_model(len(points[0][0]), args.rate, args.decay)

    # A checkpoint outlives edits to the data, the settings and this file, so it records all three.
    origin = [points, args.rate, args.decay, args.epochs, Path(__file__).read_text()]
    digest = hashlib.sha256(json.dumps(origin).encode()).hexdigest()
    checkpoint = args.model.with_name("checkpoint.json")
    saved = json.loads(checkpoint.read_text()) if checkpoint.exists() else {}
    if saved.get("digest") == digest:
        model = saved["model"]
        print(f"going on from epoch {model['epochs']}")

    while model["epochs"] < args.epochs:
        for inputs, label in random.Random(model["epochs"]).sample(points, len(points)):
            descend(model, inputs, label)
        model["epochs"] += 1
        if model["epochs"] % EPOCHS_PER_CHECKPOINT == 0:
            save(checkpoint, {"digest": digest, "model": model})
    save(args.model, model)
    checkpoint.unlink(missing_ok=True)


def score(args):
    _, points = read_points(args.points)
    model = json.loads(args.model.read_text())
    # Each is the chance that the model gives to the right class.
    chances = [abs(predict(model, inputs)[1] - (1 - label)) for inputs, label in points]
    loss = -sum(math.log(max(chance, 1e-12)) for chance in chances) / len(chances)
    accuracy = sum(chance > 0.5 for chance in chances) / len(chances)
    print("trial", "rate", "decay", "epochs", "loss", "accuracy", sep="\t")
    print(args.trial, model["rate"], model["decay"], model["epochs"], loss, accuracy, sep="\t")


def choose(args):
    with open(args.table, newline="") as file:
        best = min(csv.DictReader(file, delimiter="\t"), key=lambda row: float(row["loss"]))
    print(*(f"best_{name}" for name in best), sep="\t")
    print(*best.values(), sep="\t")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    def command(action, *paths):
        subparser = commands.add_parser(action.__name__)
        subparser.set_defaults(action=action)
        for name in paths:
            subparser.add_argument(name, type=Path)
        return subparser

    training = command(train, "points", "model")
    training.add_argument("--rate", type=float, required=True)
    training.add_argument("--decay", type=float, required=True)
    training.add_argument("--epochs", type=int, required=True)
    command(score, "points", "model").add_argument("--trial", required=True)
    command(choose, "table")
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
