"""The figures of a training report. No class name is drawn in one: names stay text in the page."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pcann_tf.history import History

CHANGE_LABELS = {"grouped": "grouping starts", "tree": "split"}


def learning_curves(history: History) -> Figure:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    loss, accuracy = figure.subplots(1, 2)
    epochs = [record.epoch for record in history.epochs]
    loss.plot(epochs, [record.loss for record in history.epochs], ".-")
    accuracy.plot(epochs, [record.accuracy for record in history.epochs], ".-", label="training")
    if history.epochs[-1].validation_accuracy is not None:
        scores = np.array([record.validation_accuracy for record in history.epochs])
        accuracy.plot(epochs, scores, ".-", label="validation")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1.0))
    accuracy.legend(loc="lower right", frameon=False)
    # Labels go where the curves are not: above the loss, below the accuracy.
    panels = ((loss, "Training loss", 1.0, "top"), (accuracy, "Accuracy", 0.02, "bottom"))
    for axes, title, height, side in panels:
        axes.set(title=title, xlabel="epoch", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        for form, epoch in history.changes.items():
            axes.axvline(epoch, color="grey", linestyle=":")
            place = {"transform": axes.get_xaxis_transform(), "rotation": 90, "va": side}
            axes.text(epoch, height, CHANGE_LABELS[form], color="dimgrey", ha="left", **place)
    return figure


def kernels(history: History) -> Figure:
    features, classes = np.sort(history.feature_groups), np.sort(history.class_groups)
    order = np.ix_(
        *(np.argsort(g, kind="stable") for g in (history.feature_groups, history.class_groups))
    )
    before, after = (np.abs(history.kernels[form][order]) for form in ("grouped", "tree"))
    shares = history.off_block_shares()
    panels = {
        f"Before grouping: {shares['grouped']:.1%} off the blocks": before,
        f"After grouping: {shares['tree']:.1%} off the blocks": after,
        "At the split": after * np.equal.outer(features, classes),
    }
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for axes, (title, kernel) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        scale = {"vmin": 0, "vmax": np.quantile(kernel, 0.99)}
        axes.imshow(kernel.T, "Blues", aspect="auto", interpolation="nearest", **scale)
        axes.set_title(title, fontsize=10)
        axes.set(xlabel="features, by group", ylabel="classes, by group", xticks=[], yticks=[])
    return figure
