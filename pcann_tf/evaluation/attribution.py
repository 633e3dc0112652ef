"""Maps of what in an image speaks for a class, through tf-explain."""

import math
import warnings
from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace

import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax
from tf_explain.core import GradCAM, IntegratedGradients, OcclusionSensitivity

from pcann_tf.errors import NotApplicableError
from pcann_tf.evaluation.subjects import Subject
from pcann_tf.graph.building import Builder, extract
from pcann_tf.graph.tracing import Trace, Value, values_in
from pcann_tf.inference import never_alone

THRESHOLD = 0.4
PATCHES_A_SIDE, PATH_STEPS = 8, 32
JOINED = "joined_maps"


def last_maps(graph: Trace) -> list[Value]:
    """The feature maps from which the output follows with no further map: one for each branch."""
    found, waiting, visited = [], values_in(graph.output), set()
    while waiting:
        value = waiting.pop()
        if value in visited or value not in graph.producers:
            continue
        visited.add(value)
        if len(value.shape) == 4 and math.prod(value.shape[1:3]) > 1:
            found.append(value)
        else:
            waiting += graph.producers[value].inputs
    return found


def normalised(heat: np.ndarray) -> np.ndarray:
    heat = np.maximum(heat, 0)
    return heat / heat.max() if heat.any() else heat


class Explainer:
    """Each method takes one image and a logit's number, and returns a map from 0 to 1."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    @cached_property
    def _halves(self) -> tuple[keras.Model, keras.Model]:
        """The model up to its last maps, and on from those maps joined in one named layer."""
        graph, builder = self.subject.graph, Builder()
        maps = last_maps(graph)
        if len({value.shape[1:3] for value in maps}) != 1:
            raise NotApplicableError(f"{self.subject.name} has no last feature map for Grad-CAM.")
        ends = np.cumsum([value.shape[-1] for value in maps]).tolist()
        joined = keras.Input((*maps[0].shape[1:3], ends[-1]), name=builder.name("maps"))
        named = keras.layers.Identity(name=builder.name(JOINED))(joined)
        for value, end in zip(maps, ends, strict=True):
            builder.tensors[value] = named[..., end - value.shape[-1] : end]
        builder.run(graph.needed_for(graph.output, maps))
        head = keras.Model(joined, builder.get(values_in(graph.output)[0]))
        return extract(graph, graph.input, maps, "body"), head

    def grad_cam(self, image: np.ndarray, column: int) -> np.ndarray:
        body, head = self._halves
        maps = never_alone(
            lambda batch: np.concatenate(keras.tree.flatten(body(batch)), axis=-1),
            image[None].astype(np.float32),
        )
        with warnings.catch_warnings(action="ignore"):  # tf-explain nests the input once too often
            found = GradCAM.get_gradients_and_filters(head, maps, JOINED, column, False)
        (coarse,) = GradCAM.generate_ponderated_output(*found)
        enlarged = tf.image.resize(tf.nn.relu(coarse)[..., None], image.shape[:2]).numpy()[..., 0]
        heat = normalised(enlarged - enlarged.min())
        return heat * (heat >= THRESHOLD)

    def occlusion(self, image: np.ndarray, column: int) -> np.ndarray:
        height, width, _ = image.shape
        patch = math.ceil(max(height, width) / PATCHES_A_SIDE)

        def predict(images: np.ndarray, batch_size: None = None) -> np.ndarray:
            return softmax(self.subject.classifier.logits(images[:, :height, :width]), axis=1)

        # tf-explain mixes up the axes of anything but a square of whole patches.
        side = patch * PATCHES_A_SIDE
        square = np.pad(image, ((0, side - height), (0, side - width), (0, 0)))
        model = SimpleNamespace(predict=predict)
        doubt = OcclusionSensitivity().get_sensitivity_map(model, square, column, patch)
        rise = doubt[:height, :width] - (1 - predict(image[None])[0, column])
        return normalised(rise.round(5))

    def integrated_gradients(self, image: np.ndarray, column: int) -> np.ndarray:
        path = IntegratedGradients.generate_interpolations(image[None], PATH_STEPS)
        (mean,) = IntegratedGradients.get_integrated_gradients(
            path, self.subject.model, tf.constant(column), PATH_STEPS
        ).numpy()
        # tf-explain leaves out the product with the distance from the black image.
        return normalised(np.abs((mean * image).sum(axis=-1)))


# Name -> the method, its title, and what its maps show.
METHODS: dict[str, tuple[Callable[[Explainer, np.ndarray, int], np.ndarray], str, str]] = {
    "gradcam": (
        Explainer.grad_cam,
        "Grad-CAM",
        f"Grad-CAM with plain gradients on the last feature map, cut at {THRESHOLD} of its peak",
    ),
    "occlusion": (
        Explainer.occlusion,
        "Occlusion",
        "How far the probability falls when a grey square hides each part",
    ),
    "integrated_gradients": (
        Explainer.integrated_gradients,
        "Integrated gradients",
        "The size of each pixel's integrated gradient, from a black image",
    ),
}
