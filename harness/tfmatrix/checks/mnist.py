"""mnist: train a small convolutional net on real digits, against a float64 reference."""

import hashlib
import time
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from tfmatrix.checks import reference
from tfmatrix.checks.context import Context
from tfmatrix.checks.numbers import require_close, require_shape, tolerance
from tfmatrix.diagnosis.causes import finding
from tfmatrix.graphs.builder import FLOAT, INT32, Array, Graph, Shape
from tfmatrix.protocol.session import Session
from tfmatrix.registries.mnist_data import SIDE, Digits, provide_mnist
from tfmatrix.results.stops import Failed

BATCH, RATE, CLASSES = 50, 0.2, 10
FILTERS, FILTER_SIDE = 8, 5
POOLED = (SIDE - FILTER_SIDE + 1) // 2
WEIGHTS = {
    "filters": (FILTER_SIDE, FILTER_SIDE, 1, FILTERS),
    "filter_bias": (FILTERS,),
    "dense": (POOLED * POOLED * FILTERS, CLASSES),
    "dense_bias": (CLASSES,),
}
REFERENCE_STEPS = 10
# About 6 MB of images.
STEPS_PER_REQUEST = 40
EVALUATION_BATCH = 1000
LEAST_ACCURACY = 0.90
FORWARD_NODES = ("conv", "pool", "scores")
CURVE_POINTS = 20
UPDATES = tuple(f"update_{name}" for name in WEIGHTS)
TRAINING_NODES = (*FORWARD_NODES, "entropy", "d_filters", "d_dense", *UPDATES)

# Images and their one-hot labels.
Batch = tuple[Array, Array]


def graph(device: str) -> Graph:
    g = Graph(device)
    op = g.float_op
    with g.on_host():
        images, labels = _add_inputs(g)
    for name, shape in WEIGHTS.items():
        variable = g.add("VarHandleOp", f"{name}_variable", dtype=FLOAT, shape=Shape(shape), shared_name=name)
        g.add("AssignVariableOp", f"set_{name}", variable, g.placeholder(f"initial_{name}", shape), dtype=FLOAT)
        g.add("ReadVariableOp", name, variable, dtype=FLOAT)

    sliding = {"strides": [1, 1, 1, 1], "padding": "VALID"}
    pooling = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
    conv = op("Conv2D", "conv", images, "filters", **sliding)
    # Not BiasAdd, into which oneDNN builds fuse the convolution, leaving no "conv" to be seen running.
    relu = op("Relu", "relu", op("AddV2", "biased", conv, "filter_bias"))
    pool = op("MaxPool", "pool", relu, **pooling)
    features = op("Reshape", "features", pool, g.constant("flat", [-1, WEIGHTS["dense"][0]]), Tshape=INT32)
    logits = op("BiasAdd", "logits", op("MatMul", "scores", features, "dense"), "dense_bias")
    entropy = op("SoftmaxCrossEntropyWithLogits", "entropy", logits, labels)
    loss = op("Mean", "loss", entropy, g.constant("batch_axis", [0]), Tidx=INT32)

    d_logits = op("Mul", "d_logits", f"{entropy}:1", g.constant("share", 1 / BATCH, FLOAT))
    d_features = op("MatMul", "d_features", d_logits, "dense", transpose_b=True)
    d_pool = op("Reshape", "d_pool", d_features, g.constant("unflat", [-1, POOLED, POOLED, FILTERS]), Tshape=INT32)
    d_conv = op("ReluGrad", "d_conv", op("MaxPoolGrad", "d_relu", relu, pool, d_pool, **pooling), relu)
    filter_shape = g.constant("filter_shape", WEIGHTS["filters"])
    gradients = {
        "filters": op("Conv2DBackpropFilter", "d_filters", images, filter_shape, d_conv, **sliding),
        "filter_bias": op("BiasAddGrad", "d_filter_bias", d_conv),
        "dense": op("MatMul", "d_dense", features, d_logits, transpose_a=True),
        "dense_bias": op("BiasAddGrad", "d_dense_bias", d_logits),
    }
    # An update writes in place, so it waits for every gradient that reads a variable.
    rate, computed = g.constant("rate", RATE, FLOAT), [loss, *gradients.values()]
    for name, gradient in gradients.items():
        op("ResourceApplyGradientDescent", f"update_{name}", f"{name}_variable", rate, gradient, after=computed)
    with g.on_host():
        _add_loss_queue(g, loss)
    return g


def _add_inputs(g: Graph) -> tuple[str, str]:
    """Add the images and labels of a step. Where they are not fed, they come from a queue that `send` fills."""
    images, labels, types = [SIDE, SIDE, 1], [BATCH, CLASSES], [FLOAT, FLOAT]
    queue = g.add("FIFOQueueV2", "batches", component_types=types, shapes=[Shape([BATCH, *images]), Shape(labels)])
    sent = g.placeholder("sent_images", [-1, BATCH, *images]), g.placeholder("sent_labels", [-1, *labels])
    g.add("QueueEnqueueManyV2", "send", queue, *sent, Tcomponents=types)
    batch = g.add("QueueDequeueV2", "batch", queue, component_types=types)
    return (
        g.add("PlaceholderWithDefault", "images", batch, dtype=FLOAT, shape=Shape([-1, *images])),
        g.add("PlaceholderWithDefault", "labels", f"{batch}:1", dtype=FLOAT, shape=Shape(labels)),
    )


def _add_loss_queue(g: Graph, loss: str) -> None:
    """Add `keep_loss`, and `losses`, which takes all that were kept and so never waits for one."""
    queue = g.add("FIFOQueueV2", "kept_losses", component_types=[FLOAT], shapes=[Shape([])])
    g.add("QueueEnqueueV2", "keep_loss", queue, loss, Tcomponents=[FLOAT])
    g.add("QueueDequeueManyV2", "losses", queue, g.add("QueueSizeV2", "loss_count", queue), component_types=[FLOAT])


def initial_weights() -> reference.Weights:
    random = np.random.RandomState(1)
    return {
        name: (random.standard_normal(shape) * (np.prod(shape[:-1]) ** -0.5 if len(shape) > 1 else 0.01)).astype("f4")
        for name, shape in WEIGHTS.items()
    }


def batches(digits: Digits) -> Iterator[Batch]:
    random = np.random.RandomState(2)
    while True:
        order = random.permutation(len(digits.labels))
        for chosen in order[: len(order) // BATCH * BATCH].reshape(-1, BATCH):
            yield _scaled(digits.images[chosen]), np.eye(CLASSES, dtype="f4")[digits.labels[chosen]]


def prepare(context: Context) -> str:
    """Fetch the digits, and return a digest of them."""
    job, location = context.job, context.cell.options.mnist.data

    def read() -> str:
        data = provide_mnist(job, location)
        return _digest(*data.train, *data.held_out)

    return job.once(("digest of the digits", location), str, read)


def run(context: Context) -> None:
    context.require_device()
    options = context.cell.options.mnist
    data = provide_mnist(context.job, options.data)
    context.metrics |= {"data": data.origin, "steps": options.steps, "held_out": len(data.held_out.labels)}
    with context.driver() as session:
        context.metrics["tolerance"] = tolerance(session.device)
        session.open(graph(session.device))
        _train(context, session, data.train, options.steps)
        accuracy = context.metrics["accuracy"] = _evaluate(session, data.held_out)
    if accuracy < LEAST_ACCURACY:
        message = f"the net got {accuracy:.1%} of the held-out digits right"
        raise Failed(finding("accuracy-too-low", message, wanted=f"{LEAST_ACCURACY:.0%}", found=f"{accuracy:.1%}"))


def _train(context: Context, session: Session, digits: Digits, steps: int) -> None:
    weights = initial_weights()
    session.run({f"initial_{name}": value for name, value in weights.items()}, [], [f"set_{name}" for name in weights])
    start, coming = time.monotonic(), batches(digits)
    first = list(islice(coming, REFERENCE_STEPS))
    expected = context.job.once(
        ("mnist losses", _digest(*chain(*first))), list[float], lambda: _reference_losses(first)
    )
    errors, losses = [], []
    for number, batch in enumerate(first, 1):
        loss = _run_step(session, batch, proven=number in (1, steps))
        errors.append(require_close(f"the loss of step {number}", loss, np.array(expected[number - 1]), session.device))
        losses.append(float(loss))
    while len(losses) < steps:
        # The last step goes alone, since a trace shows only one run.
        count = min(STEPS_PER_REQUEST, steps - len(losses) - 1)
        for loss in _run_steps(session, list(islice(coming, count))) if count else [_run_step(session, next(coming))]:
            if loss.shape or not np.isfinite(loss):
                raise Failed(finding("wrong-numbers", f"the loss of step {len(losses) + 1} is {loss}"))
            losses.append(float(loss))
    context.metrics |= {
        "loss_error": max(errors),
        "last_loss": losses[-1],
        "loss_curve": [round(float(part.mean()), 4) for part in np.array_split(losses, min(CURVE_POINTS, steps))],
        "training_seconds": time.monotonic() - start,
    }


def _reference_losses(first: list[Batch]) -> list[float]:
    weights, losses = initial_weights(), []
    for images, labels in first:
        loss, weights = reference.train_step(weights, images, labels, RATE)
        losses.append(loss)
    return losses


def _run_step(session: Session, batch: Batch, proven: bool = True) -> Array:
    feeds = dict(zip(("images", "labels"), batch, strict=True))
    return session.run(feeds, ["loss"], UPDATES, prove=TRAINING_NODES if proven else ()).values[0]


def _run_steps(session: Session, some: list[Batch]) -> list[Array]:
    """Send the batches at once, have the driver run a step on each, and return their losses."""
    images, labels = map(np.stack, zip(*some, strict=True))
    session.run({"sent_images": images, "sent_labels": labels}, [], ["send"])
    session.run({}, [], [*UPDATES, "keep_loss"], repeat=len(some))
    (losses,) = session.run({}, ["losses"]).values
    require_shape(f"the list of losses after {len(some)} steps", losses, np.empty(len(some)))
    return list(losses)


def _digest(*arrays: Array) -> str:
    return hashlib.sha256(b"".join(each.tobytes() for each in arrays)).hexdigest()


def _evaluate(session: Session, digits: Digits) -> float:
    """Return the accuracy on the digits, after checking that the scores follow from the trained weights."""
    trained = dict(zip(WEIGHTS, session.run({}, list(WEIGHTS)).values, strict=True))
    for name, value in trained.items():
        if value.shape != WEIGHTS[name]:
            raise Failed(finding("wrong-numbers", f"the trained {name} has shape {value.shape}"))
    right = 0
    for start in range(0, len(digits.labels), EVALUATION_BATCH):
        chosen = slice(start, start + EVALUATION_BATCH)
        images = _scaled(digits.images[chosen])
        (logits,) = session.run({"images": images}, ["logits"], prove=FORWARD_NODES).values
        require_close("the held-out logits", logits, reference.logits(trained, images), session.device)
        right += int((logits.argmax(axis=1) == digits.labels[chosen]).sum())
    return right / len(digits.labels)


def _scaled(images: Array) -> Array:
    return np.divide(images[..., None], 255, dtype="f4")
