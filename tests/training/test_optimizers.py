import keras
import numpy as np
import pytest

from pcann_tf.training.optimizers import AdamL2, Muon, orthogonalize


@pytest.mark.parametrize("shape", [(40, 8), (8, 40)])
def test_orthogonalize_applies_the_quintic_to_the_singular_values(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    u, values, vt = np.linalg.svd(matrix, full_matrices=False)
    values /= (values**4).sum() ** 0.25
    for _ in range(3):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    np.testing.assert_allclose(orthogonalize(matrix.astype("float32")), u * values @ vt, atol=1e-4)


def test_muon_turns_kernels_and_gives_the_rest_adam():
    rng = np.random.default_rng(0)
    shapes = [("kernel", (3, 3, 8, 8)), ("kernel", (4, 2)), ("bias", (2,))]
    starts, gradients = ([rng.normal(size=s).astype("float32") for _, s in shapes] for _ in "ab")
    variables = [keras.Variable(v, name=name) for v, (name, _) in zip(starts, shapes, strict=True)]
    optimizer = Muon(momentum=0.7, dense_rate=0.1, other_rate=0.5)
    optimizer.learning_rate.assign(0.1)
    optimizer.apply(list(map(keras.ops.convert_to_tensor, gradients)), variables)
    conv, dense, bias = (v.numpy() - start for v, start in zip(variables, starts, strict=True))
    norm = np.linalg.norm(starts[0])
    assert np.linalg.norm(variables[0].numpy()) == pytest.approx(norm)
    assert np.linalg.norm(conv) / norm == pytest.approx(0.1, rel=0.02)
    assert (conv * gradients[0]).sum() < 0
    np.testing.assert_allclose(dense, -0.01 * np.sign(gradients[1]), rtol=1e-3)
    np.testing.assert_allclose(bias, -0.05 * np.sign(gradients[2]), rtol=1e-3)


def test_l2_goes_through_adam():
    """With no other gradient, a first step is the whole rate; decoupled decay would be 1e-7."""
    weight, optimizer = keras.Variable([2.0, -2.0]), AdamL2(5e-4)
    optimizer.learning_rate.assign(1e-4)
    optimizer.apply([keras.ops.zeros(2)], [weight])
    np.testing.assert_allclose(weight.numpy(), [1.9999, -1.9999], atol=1e-6)
